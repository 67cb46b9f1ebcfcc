"""verify, fuzz and bench on a Python callable. Each runs the command of that name, with the callable in its worker."""

import importlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ulpgate._native import InputError, program
from ulpgate.report import Report

# A function, or what --kernel takes.
Kernel = Callable[..., Any] | str | os.PathLike[str]
Case = str | os.PathLike[str]

IN_WORKER = "ULPGATE_IN_WORKER"
_BAD_INPUT = 2
_UNPICKLER = """import pathlib
import pickle

kernel = pickle.loads(pathlib.Path(__file__).with_suffix(".pickle").read_bytes())
"""


def _reference(kernel: Kernel, folder: Path) -> str:
    """A function at the top of a file is imported from there, so that the repeat command lasts. Others are pickled."""
    if not callable(kernel):
        return os.fspath(kernel)
    module = inspect.getmodule(kernel)
    path, name = getattr(module, "__file__", None) or "", getattr(kernel, "__name__", "")
    if path.endswith(".py") and os.path.isfile(path) and getattr(module, name, None) is kernel:
        return f"{path}:{name}"
    try:
        pickled = importlib.import_module("cloudpickle").dumps(kernel)
    except Exception as error:
        raise InputError(f"cannot send {kernel!r} to the worker ({error}); define it at the top of a file") from error
    (folder / "pickled.pickle").write_bytes(pickled)
    (folder / "pickled.py").write_text(_UNPICKLER)
    return f"{folder / 'pickled.py'}:kernel"


def _flags(options: Mapping[str, object]) -> list[str]:
    """exact_allocations=True is --exact-allocations, and a list repeats its flag."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [f"{flag}={item}" for item in (value if isinstance(value, list | tuple) else [value])]
    return words


def _run(command: str, kernel: Kernel, cases: Sequence[Case], check: bool, options: Mapping[str, object]) -> Report:
    __tracebackhide__ = True
    if os.environ.get(IN_WORKER):
        raise InputError(f"the worker imports this file, so put ulpgate.{command}() under if __name__ == '__main__':")
    environment = os.environ | {
        "ULPGATE_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    with tempfile.TemporaryDirectory(prefix="ulpgate-") as folder:
        report_path = Path(folder) / "report.json"
        flags = _flags({"kernel": _reference(kernel, Path(folder)), "json": report_path, **options})
        words = [str(program()), command, *flags, *(["--", *(os.fspath(case) for case in cases)] if cases else [])]
        done = subprocess.run(words, env=environment, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
        if done.returncode == _BAD_INPUT or not report_path.exists():
            raise InputError(done.stderr.strip() or f"ulpgate ended with status {done.returncode}")
        sys.stderr.write(done.stderr)
        report = Report(json.loads(report_path.read_text()))
    return report.require() if check else report


def verify(kernel: Kernel, *cases: Case, check: bool = True, **options: object) -> Report:
    """Runs `kernel` on case lines or files; with none, on the fixed suites.

    `options` are the command's flags, such as op="gemm", device="sim" or suite="edges". With `check`, a failure raises
    VerificationError, and so does a run in which nothing passed.
    """
    __tracebackhide__ = True
    return _run("verify", kernel, cases, check, options)


def fuzz(kernel: Kernel, *, check: bool = True, **options: object) -> Report:
    """Runs a campaign, and shrinks what fails. `options` are as for verify(), with cases=N, time="10m" and seed=S."""
    __tracebackhide__ = True
    return _run("fuzz", kernel, (), check, options)


def bench(kernel: Kernel, *lines: Case, check: bool = True, **options: object) -> Report:
    """Verifies, fuzzes briefly, and then times. The rows are in the report's `benchmarks`."""
    __tracebackhide__ = True
    return _run("bench", kernel, lines, check, options)
