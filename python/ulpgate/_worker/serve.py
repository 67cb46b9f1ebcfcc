"""Lends the native worker this interpreter's kernels, and turns their exceptions into messages."""

import contextlib
import ctypes
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ulpgate import _abi, sim
from ulpgate._native import InputError, library
from ulpgate._worker.adapter import Adapter
from ulpgate._worker.device import Device, Frame
from ulpgate._worker.loader import load
from ulpgate.commands import IN_WORKER

_PACKAGE = str(Path(__file__).parent.parent) + os.sep


def describe(error: BaseException) -> tuple[str, str]:
    """One line, and the user's own part of the traceback."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_PACKAGE, "<frozen"))
    ]
    text = str(error).strip()
    line = text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
    if isinstance(error, ImportError):
        line += f" in {sys.executable}"
        if (error.name or "").partition(".")[0] == "aiter":
            line += "; AITER needs ROCm and an AMD GPU, so this kernel can run only with --device hip"
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(frames)] if frames else []
    if frames or isinstance(error, SyntaxError):
        lines += traceback.format_exception_only(type(error), error)
    return line.partition("\n")[0], "".join(lines)


class Host:
    def __init__(self, device: Device, op: str, domain: str) -> None:
        self._device, self._op, self._domain = device, op, domain
        self._kernels: dict[str, list[_abi.ScriptKernel]] = {}
        self._error: str | None = None
        self._taken: Any = None  # the native side reads it after take_error() returns

    def kernel_at(self, reference: bytes, index: int) -> int | None:
        name = os.fsdecode(reference)
        try:
            if name not in self._kernels:
                if self._device.is_simulated:
                    sim.runtime().reports_findings = False
                self._kernels[name] = [
                    self._wrap(adapter) for adapter in load(name, self._device, self._op, self._domain)
                ]
        except BaseException as error:
            line, details = describe(error)
            print(details, end="", file=sys.stderr, flush=True)
            self._error = line if isinstance(error, InputError) else f"cannot import {name.rpartition(':')[0]}: {line}"
            return None
        return ctypes.addressof(self._kernels[name][index]) if index < len(self._kernels[name]) else None

    def take_error(self) -> int | None:
        error, self._error = self._error, None
        if error is None:
            return None
        self._taken = ctypes.create_string_buffer(error.encode(errors="backslashreplace"))
        return ctypes.addressof(self._taken)

    def _guarded(self, step: Callable[..., None]) -> Callable[..., int]:
        def guarded(*arguments: Any) -> int:
            try:
                step(*arguments)
            except BaseException as error:
                self._error = "\n".join(describe(error))
                return 1
            return 0

        return guarded

    def _wrap(self, adapter: Adapter) -> _abi.ScriptKernel:
        declared = adapter.declaration
        frames: list[Frame] = []
        stream = contextlib.ExitStack()  # entered before the timed part, and left after it

        def before(call: Any, roles: bytes) -> None:
            stream.close()
            stream.enter_context(self._device.on_stream(call.contents.stream))
            frames[:] = [self._device.frame(call.contents, declared.arrays, roles)]
            adapter.before(frames[0])

        def after(_call: Any) -> None:
            with stream:
                adapter.after(frames.pop())
            sys.stdout.flush()

        configs = [_abi.Config(name.encode(), domain.encode()) for name, domain in declared.configs.items()]
        texts = (adapter.name, declared.op, self._device.target, declared.profile, declared.domain)
        kernel = _abi.Kernel(
            _abi.INTERFACE_VERSION,
            *(text.encode() for text in texts),
            sum(_abi.ASSUMPTIONS[name] for name in set(declared.assumes)),
            _abi.DETERMINISTIC * declared.deterministic + _abi.CAPTURABLE * declared.capturable,
            (_abi.Config * len(configs))(*configs),
            len(configs),
            run=_abi.Callback(self._guarded(lambda _call: adapter.run())),
        )
        hooks = _abi.Before(self._guarded(before)), _abi.Callback(self._guarded(after))
        return _abi.ScriptKernel(
            kernel, adapter.remarks.encode(), adapter.probe.encode(), declared.prepare is not None, *hooks
        )


def main(device: str, target: str, op: str, domain: str) -> int:
    os.environ[IN_WORKER] = "1"
    del sys.argv[1:]
    host = Host(Device(device, target), op, domain)
    callbacks = _abi.ScriptHost(_abi.KernelAt(host.kernel_at), _abi.TakeError(host.take_error))
    status: int = library("python_worker").ulpgate_serve(ctypes.byref(callbacks))
    return status
