"""The structs of ulpgate/kernel.h and of verify/worker/script.hpp."""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p

INTERFACE_VERSION = 1
MAX_RANK = 8
AUTO_CONFIG = -1
DETERMINISTIC, CAPTURABLE = 1, 2
ASSUMPTIONS = {"zero_padding": 1, "finite_inputs": 2}


class Format(enum.IntEnum):
    F32 = 0
    BF16 = 1
    I32 = 2
    BYTES = 3
    E2M1_PAIR = 4
    E2M1 = 5
    E2M3 = 6
    E3M2 = 7
    E4M3FN = 8
    E4M3FNUZ = 9
    E5M2 = 10
    E5M2FNUZ = 11
    E8M0 = 12

    @property
    def item_bytes(self) -> int:
        return {Format.F32: 4, Format.BF16: 2, Format.I32: 4}.get(self, 1)

    @property
    def stored(self) -> Format:
        """The format as a file or a plain array shows it."""
        return self if self.item_bytes > 1 else Format.BYTES


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("data", c_void_p),
        ("format", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )

    @classmethod
    def dense(cls, name: str, address: int, item_format: int, shape: Sequence[int]) -> Tensor:
        tensor = cls(name.encode(), address, item_format, len(shape))
        stride = 1
        for axis in reversed(range(len(shape))):
            tensor.shape[axis], tensor.strides[axis] = shape[axis], stride
            stride *= shape[axis]
        return tensor


class Param(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("text", c_char_p), ("integer", c_int64), ("real", ctypes.c_double))


class Call(ctypes.Structure):
    _fields_ = (
        ("params", POINTER(Param)),
        ("param_count", c_size_t),
        ("tensors", POINTER(Tensor)),
        ("tensor_count", c_size_t),
        ("config", c_int32),
        ("workspace", c_void_p),
        ("prepared", c_void_p),
        ("stream", c_void_p),
        ("state", c_void_p),
    )


class Plan(ctypes.Structure):
    _fields_ = (
        ("workspace_bytes", c_size_t),
        ("prepared_bytes", c_size_t),
        ("refusal", ctypes.c_char * 256),
        ("state_bytes", c_size_t),
    )


class Config(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("domain", c_char_p))


Callback = CFUNCTYPE(c_int, POINTER(Call))
Before = CFUNCTYPE(c_int, POINTER(Call), c_char_p)
Planner = CFUNCTYPE(c_int, POINTER(Call), POINTER(Plan))


class Kernel(ctypes.Structure):
    _fields_ = (
        ("interface_version", c_uint32),
        ("name", c_char_p),
        ("op", c_char_p),
        ("target", c_char_p),
        ("profile", c_char_p),
        ("domain", c_char_p),
        ("assumptions", c_uint32),
        ("flags", c_uint32),
        ("configs", POINTER(Config)),
        ("config_count", c_size_t),
        ("plan", Planner),
        ("prepare", Callback),
        ("run", Callback),
    )


class ScriptKernel(ctypes.Structure):
    _fields_ = (
        ("kernel", Kernel),
        ("remarks", c_char_p),
        ("probe", c_char_p),
        ("repacks_weights", c_int32),
        ("before", Before),
        ("after", Callback),
    )


KernelAt = CFUNCTYPE(c_void_p, c_char_p, c_size_t)
TakeError = CFUNCTYPE(c_void_p)


class ScriptHost(ctypes.Structure):
    _fields_ = (("kernel_at", KernelAt), ("take_error", TakeError))


def number_or_text(text: str) -> int | float | str:
    """A parameter's value, as Python code wants it."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
