"""Plain Python functions as kernels."""

import sys

import numpy as np
import pytest
from conftest import ROOT, script, shell

import ulpgate

LINE = "shuffle rows=33 cols=10"


@ulpgate.kernel("shuffle", arrays="numpy", deterministic=True)
def fills(x, y):
    y[...] = ulpgate.shuffle(x, "scale_e8m0")


def failure_of(function, line=LINE, **declared):
    function = ulpgate.kernel("shuffle", arrays="numpy", **declared)(function)
    return ulpgate.verify(function, line, device="host", check=False).failures[0]


def test_a_function_of_a_file_is_verified_fuzzed_and_timed():
    assert ulpgate.verify(fills, LINE, device="host").passed == 1
    assert ulpgate.fuzz(fills, device="host", cases=30).passed == 30
    report = ulpgate.bench(fills, LINE, device="host", cases=100)
    assert report.benchmarks[0]["name"].startswith(f"fills/{LINE}")
    assert "get guards and poison" in report.json["kernels"][0]["limits"]


def test_a_failure_is_shrunk_and_reads_well_and_repeats():
    name = script("""
        import ulpgate

        @ulpgate.kernel("shuffle", arrays="numpy")
        def forgets_a_row(matrix, rows):
            matrix = matrix.copy()
            matrix[40:] = 0
            return ulpgate.shuffle(matrix, "scale_e8m0")
    """)
    with pytest.raises(ulpgate.VerificationError, match=r"FAIL  forgets_a_row  shuffle rows=41 cols=1\n") as caught:
        ulpgate.fuzz(name, device="host", cases=20)
    repeat = caught.value.report.json["checks"][0]["failure"]["repeat"]
    assert "1 failed" in shell("sh", "-c", f"ULPGATE_PYTHON={sys.executable} {repeat}; [ $? = 1 ]")


def test_guards_poison_and_inputs_are_checked():
    pytest.importorskip("cloudpickle")

    def overruns(x, y):
        fills(x, y)
        np.lib.stride_tricks.as_strided(y, (y.size + 1,), (1,))[-1] = 1

    def changes_input(x):
        y = ulpgate.shuffle(x, "scale_e8m0")
        x[0, 0] ^= 1
        return y

    def writes_its_buffer_once(x, buffers={}):  # noqa: B006
        return buffers.setdefault("y", ulpgate.shuffle(x, "scale_e8m0"))

    assert failure_of(overruns).kind == "guard"
    assert failure_of(changes_input).kind == "input-changed"
    assert "on call 2" in failure_of(writes_its_buffer_once).text
    assert "never written" in failure_of(lambda x, y: None).text


def test_the_work_of_a_lazy_result_is_timed():
    name = script("""
        import time, numpy, ulpgate

        class Lazy:
            dtype, shape = numpy.dtype("uint8"), (256, 16)

            def __init__(self, x):
                self.x = x

            def __array__(self, dtype=None, copy=None):
                time.sleep(0.02 if self.x.shape == (33, 10) else 0)
                return ulpgate.shuffle(self.x, "scale_e8m0")

        @ulpgate.kernel("shuffle", arrays="numpy", domain="rows >= 1 && rows <= 256 && cols >= 9 && cols <= 16")
        def f(x):
            return Lazy(x)
    """)
    assert ulpgate.bench(name, LINE, device="host", cases=100).benchmarks[0]["real_time"] >= 20000


def test_a_subclass_of_tensor_is_refused():
    pytest.importorskip("torch")
    name = script("""
        import torch, ulpgate

        class Lazy(torch.Tensor): ...

        @ulpgate.kernel("shuffle")
        def f(x):
            return ulpgate.shuffle(x, "scale_e8m0").as_subclass(Lazy)
    """)
    assert "must be a plain torch.Tensor" in ulpgate.verify(name, LINE, device="host", check=False).failures[0].text


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", 'ZeroDivisionError: division by zero\nTraceback (most recent call last):\n  File "'),
        ("return x", "for 'y' the kernel returned uint8 (33, 10), but this case needs uint8 (256, 16)"),
        ("return numpy.zeros((256, 16))", "returned float64 (256, 16), but"),
        ("return None", "must return y, or take parameters of those names"),
        ("sys.exit(0)", "SystemExit"),
    ],
)
def test_a_wrong_result_or_an_exception_is_named(body, message):
    name = script(f"import numpy, sys, ulpgate\n@ulpgate.kernel('shuffle', arrays='numpy')\ndef f(x): {body}\n")
    failure = ulpgate.verify(name, LINE, device="host", check=False).failures[0]
    assert failure.kind == "exception"
    assert message in failure.text
    assert "_worker" not in failure.text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import not_installed", r"(?s)kernel.py\", line 1.*No module named 'not_installed' in /"),
        ("import aiter", "AITER needs ROCm and an AMD GPU"),
        ("def f(:", r"(?s)line 1.*SyntaxError"),
        ("def g(x): pass", r"has no function 'f' \(it has: g\)"),
        ("def f(x): pass", "say which operator f computes"),
        ("import ulpgate\nulpgate.verify('x.py')", "under if __name__"),
    ],
)
def test_a_file_that_cannot_be_loaded_is_bad_input(source, message):
    with pytest.raises(ulpgate.InputError, match=message):
        ulpgate.verify(script(source) + ":f", LINE, device="host")


def test_the_command_line_gives_an_undeclared_function_its_operator_and_domain():
    name = script("import ulpgate\ndef f(x, *, layout): return ulpgate.shuffle(x, layout)\n") + ":f"
    report = ulpgate.fuzz(name, device="host", op="shuffle", domain="layout in scale_e8m0,scale_128x4", cases=20)
    assert report.passed == 20
    assert "scale_128x4" in report.json["kernels"][0]["limits"]


@pytest.mark.parametrize("op", ["gemm", "mla", "moe"])
def test_the_torch_examples_pass(op):
    pytest.importorskip("torch")
    assert ulpgate.fuzz(f"{ROOT}/examples/python/torch_kernels.py:{op}", device="host", cases=20).passed >= 15
