"""A Triton driver whose device is the simulator."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from ulpgate._native import InputError
from ulpgate.sim import CodeObject

_WAVE = 64
_MOST_THREADS = 1024
_SCALARS = {
    "i1": "?",
    "u1": "?",
    "i8": "b",
    "u8": "B",
    "i16": "h",
    "u16": "H",
    "i32": "i",
    "u32": "I",
    "i64": "q",
    "u64": "Q",
    "fp16": "e",
    "fp32": "f",
    "fp64": "d",
}
_NULL = bytes(8)


def _arguments(kind: Any, value: Any) -> Iterator[object]:
    """One Triton argument, as the code object takes it."""
    if isinstance(kind, tuple):
        for part in zip(kind, value, strict=True):
            yield from _arguments(*part)
    elif kind.startswith("*"):
        # triton.reinterpret() wraps a tensor.
        yield _NULL if value is None else value.base if isinstance(value, triton.TensorWrapper) else value
    elif kind in _SCALARS:
        yield struct.pack(_SCALARS[kind], value)
    elif kind != "constexpr":
        raise InputError(f"the simulator cannot pass a Triton argument of type {kind}")


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._kinds = list(source.signature.values())
        self._metadata = metadata

    def __call__(self, x: int, y: int, z: int, _stream: int, function: tuple[CodeObject, str], *rest: Any) -> None:
        if x * y * z == 0:
            return
        # Two kinds of metadata and two hooks come before the kernel's arguments, and two scratch pointers after.
        arguments = [item for pair in zip(self._kinds, rest[4:], strict=True) for item in _arguments(*pair)]
        code, name = function
        block = (self._metadata.num_warps * _WAVE,)
        code.launch(name, (x, y, z), block, *arguments, _NULL, _NULL, lds_bytes=self._metadata.shared)


class _Utilities:
    @staticmethod
    def get_device_properties(_device: int) -> dict[str, object]:
        return {"arch": "gfx950", "warpSize": _WAVE, "multiprocessor_count": 256, "max_shared_mem": 160 * 1024}

    @staticmethod
    def load_binary(name: str, image: bytes, _lds: int, _device: int) -> tuple[object, object, int, int, int]:
        code = CodeObject(image)
        return code, (code, name), 0, 0, _MOST_THREADS


def _run_once(launch: Callable[[], object], quantiles: Sequence[float] = (0.5,), **_options: object) -> list[float]:
    """There are no times, so an autotuner runs each configuration once and keeps the first."""
    launch()
    return [1.0] * len(quantiles)


class _Driver:
    utils = _Utilities()
    launcher_cls = _Launcher

    def get_current_target(self) -> Any:
        return GPUTarget("hip", "gfx950", _WAVE)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, _device: int = 0) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return torch.device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _run_once


def activate() -> None:
    triton.runtime.driver.set_active(_Driver())
