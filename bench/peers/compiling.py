"""Fills Triton's cache with the peers' kernels, in parallel processes. Nothing runs on the GPU.

The peers are called on tensors that have only shapes, and Triton hands over each compilation instead of doing it.
"""

import contextlib
import multiprocessing
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import Any
from unittest import mock

import torch
import triton

from . import timing
from .comparing import last_line, peers_of
from .report import NoPeers, Row

# They are closures, which cannot be pickled. Workers inherit them by forking.
COMPILATIONS: list[Callable[[], Any]] = []


class Collector(Executor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        COMPILATIONS.append(fn)
        nothing: Future[Any] = Future()
        nothing.set_result(None)
        return nothing


def collect(rows: list[Row]) -> None:
    run = triton.JITFunction.run

    def without_launch(*args: Any, **options: Any) -> Any:
        return run(*args, **{**options, "warmup": True})

    with mock.patch.object(triton.JITFunction, "run", without_launch), triton.AsyncCompileMode(Collector()):
        timing.read(torch.empty(16, dtype=torch.int32, device="meta"))
        for row in rows:
            with contextlib.suppress(NoPeers):
                for peer in peers_of(row, "meta"):
                    # Some of torch's own products refuse such tensors. `time` compiles whatever is missed here.
                    with contextlib.suppress(RuntimeError):
                        peer.call(*peer.inputs)


def compile_one(index: int) -> str:
    """The failure, if any. The launcher is a C module that Triton would build at the first launch."""
    try:
        kernel = COMPILATIONS[index]()
        triton.runtime.driver.active.launcher_cls(kernel.src, kernel.metadata)
    except Exception as error:
        return last_line(error)
    return ""


def compile_all(rows: list[Row], processes: int | None) -> list[str]:
    """Gives the failures."""
    COMPILATIONS.clear()
    collect(rows)
    driver = triton.runtime.driver.active
    with (
        # Kernels ask for the target while they compile, and a forked process cannot ask CUDA.
        mock.patch.object(driver, "get_current_target", return_value=driver.get_current_target()),
        ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool,
    ):
        failures = [failure for failure in pool.map(compile_one, reversed(range(len(COMPILATIONS)))) if failure]
    print(f"{len(COMPILATIONS) - len(failures)} kernels are in Triton's cache")
    return failures
