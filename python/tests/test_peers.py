"""bench/peers, as far as it goes without a GPU. Its Triton kernels run on the simulator."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import ROOT, needs_sim, script, shell

sys.path.insert(0, str(ROOT))
from bench.peers import report, results, tables
from bench.peers.__main__ import main


def comparison(case, ours_us, *peers):
    times = [results.PeerTime(name, "", us, 0, not omits, omits) for name, us, omits in peers]
    return results.Comparison("contest", "kernel", case, ours_us, 2, peers=times)


RESULTS = results.Results(
    "H100",
    {"torch": "2.11"},
    [
        comparison("gemm m=4 n=32 k=64", 3, ("slow", 12, ""), ("a|b", 6, ""), ("fp8", 2.5, "widening")),
        comparison("gemm m=8 n=32 k=64", 12, ("slow", 96, "")),
    ],
)


def test_a_report_gives_its_timed_rows_with_their_work():
    timed = {"real_time": 4, "floor_us": 2, "bytes_per_second": 1e9, "flops_per_second": 2e9}
    entries = [{"name": "k/gemm m=1 n=2 k=32/iterations:1/manual_time", **timed}, {"name": "k/failed"}]
    Path("ours.json").write_text(json.dumps({"device": {"description": "H100"}, "benchmarks": entries}))
    row = report.Row("ours", "k", "gemm m=1 n=2 k=32", 4, 2, "", 4000, 8000)
    assert report.read_report(Path("ours.json")) == ("H100", [row])


@pytest.mark.parametrize("content", ["", "[]", '{"version": 2}', '{"benchmarks": [3]}'])
@pytest.mark.parametrize("command", ["time", "plot"])
def test_a_bad_file_is_named_and_the_output_kept(command, content, capsys):
    Path("in.json").write_text(content)
    Path("out.svg").write_text("kept")
    assert main([command, "in.json", "-o", "out.svg"]) == 2
    assert "in.json" in capsys.readouterr().err
    assert Path("out.svg").read_text() == "kept"


def test_results_come_back_with_fields_of_a_later_writer():
    path = Path("peers.json")
    RESULTS.write(path)
    path.write_text(path.read_text().replace('"us":', '"later": 1, "us":'))
    assert results.read_results(path) == RESULTS


def test_tables_keep_peers_that_do_less_apart():
    lines = tables.markdown(RESULTS).splitlines()
    assert r"| 4, 32, 64 | 3.00 | 2.00 | 1.50 | 6.00 a\|b | 2.00 | 2.50 fp8 |" in lines
    assert "| **Geometric mean, contest** | **6.00** | **2.00** | **3.00** | **24.0** | **4.00** |  |" in lines
    failed = replace(RESULTS, rows=[replace(RESULTS.rows[0], failures=["Triton: wrong"])])
    assert "Triton: wrong" in tables.markdown(failed)


@needs_sim
def test_peers_pass_their_check_and_fail_it_on_other_inputs():
    pytest.importorskip("triton")
    source = f"""
        import sys, ulpgate.sim
        sys.path.insert(0, {str(ROOT)!r})
        ulpgate.sim.use_for_triton()
        from bench.peers import comparing, mla, report

        for total in (3, 301, 599, 600):
            lengths = mla.ragged_lengths(3, 200, total)
            assert sum(lengths) == total and min(lengths) >= 1 and max(lengths) <= 200, lengths

        for case in ("quant m=3 k=96", "gemm m=19 n=80 k=576"):
            peer = next(comparing.peers_of(report.Row("", "", case, 1, 1, "", 0, 0), "cpu"))
            assert peer.error_of(peer.call(*peer.inputs)) <= peer.tolerance
            assert peer.error_of(peer.call(peer.inputs[0].roll(1, 0), *peer.inputs[1:])) > peer.tolerance
    """
    shell(sys.executable, script(source))
