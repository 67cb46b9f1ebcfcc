"""Times peers on the rows of `ulpgate bench` reports, and draws them beside our times. From the repository's root:

    build/ulpgate bench --device cuda --json ours.json
    python3 -m bench.peers compile ours.json
    python3 -m bench.peers time ours.json -o peers.json
    python3 -m bench.peers plot peers.json -o peers.svg

`compile` and `time` need a Hopper GPU, torch 2.11 and Triton 3.6, and use triton_kernels and FlashMLA if they can be
imported. `plot` needs matplotlib. The status is 1 if a peer failed or was wrong, and 2 for bad input.
"""

import argparse
import sys
from pathlib import Path

from .report import InputError, Row, read_report
from .results import read_results


def read_reports(paths: list[Path]) -> tuple[str, list[Row]]:
    reports = [read_report(path) for path in paths]
    gpus = sorted({gpu for gpu, _ in reports})
    if len(gpus) > 1:
        raise InputError(f"the reports are from different GPUs: {', '.join(gpus)}")
    return gpus[0], [row for _, rows in reports for row in rows]


# Each command imports what it needs, so that `plot` works without torch and the others without matplotlib.


def run_compile(options: argparse.Namespace) -> int:
    _, rows = read_reports(options.reports)
    if options.processes is not None and options.processes < 1:
        raise InputError("--processes must be at least 1")
    from . import comparing, compiling

    comparing.require_gpu()
    failures = compiling.compile_all(rows, options.processes)
    for failure in failures:
        print(f"FAIL {failure}")
    return 1 if failures else 0


def run_time(options: argparse.Namespace) -> int:
    gpu, rows = read_reports(options.reports)
    if options.output.exists() and any(map(options.output.samefile, options.reports)):
        raise InputError(f"{options.output} is one of the reports")
    from . import comparing

    results = comparing.compare_all(gpu, rows, options.output, options.warm_up, options.verbose)
    return 1 if any(row.failures for row in results.rows) else 0


def run_plot(options: argparse.Namespace) -> int:
    results = read_results(options.results)
    if not results.rows:
        raise InputError(f"{options.results} has no rows")
    if options.output.suffix != ".svg":
        raise InputError(f"{options.output} does not end in .svg")
    from . import plot, tables

    plot.draw(results, options.output)
    print(tables.markdown(results))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python3 -m bench.peers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True, dest="command")

    compiling = commands.add_parser("compile", help="fill Triton's cache in parallel, so that `time` need not compile")
    compiling.add_argument("--processes", type=int, help="one for each core by default")
    compiling.set_defaults(run=run_compile)

    timing = commands.add_parser("time", help="check and time the peers of each row")
    timing.add_argument("-o", "--output", type=Path, required=True, help="the JSON file to write")
    timing.add_argument("--warm-up", type=float, default=3, metavar="SECONDS", help="3 by default, as in `bench`")
    timing.add_argument("-v", "--verbose", action="store_true", help="print every configuration")
    timing.set_defaults(run=run_time)

    for command in (compiling, timing):
        command.add_argument("reports", type=Path, nargs="+", help="--json files of `ulpgate bench` or `ulpgate gate`")

    plotting = commands.add_parser("plot", help="draw the results, and print them as Markdown tables")
    plotting.add_argument("results", type=Path, help="the file that `time` wrote")
    plotting.add_argument("-o", "--output", type=Path, required=True, help="the SVG file to write")
    plotting.set_defaults(run=run_plot)
    return parser


def main(arguments: list[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    try:
        return int(options.run(options))
    except (InputError, OSError, ModuleNotFoundError) as error:
        print(f"bench.peers: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
