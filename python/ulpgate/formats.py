"""MX quantization and the shuffled layouts, bit for bit as the CPU models have them. docs/numerics.md defines them.

Each function gives torch tensors for a torch tensor, on its device, and NumPy arrays for anything else.
"""

import ctypes
import math
from collections.abc import Collection

import numpy as np

from ulpgate._abi import Format
from ulpgate._arrays import Array, Bits, like, to_bits, to_float32
from ulpgate._native import InputError, library

_BLOCK = 32
_ELEMENTS = {
    "e2m1": Format.E2M1_PAIR,
    "e2m3": Format.E2M3,
    "e3m2": Format.E3M2,
    "e4m3fn": Format.E4M3FN,
    "e4m3fnuz": Format.E4M3FNUZ,
    "e5m2": Format.E5M2,
}
# In the order of their C++ enums. A layout has the multiples that it needs of its rows and its columns.
_RULES = ("floor", "even", "rceil", "ceil", "nearest")
_TIES = ("rne", "away", "zero")
_LAYOUTS = {
    "scale_e8m0": (1, 1),
    "weight_16x16": (16, 32),
    "scale_moe": (32, 1),
    "weight_moe": (16, 64),
    "scale_128x4": (1, 1),
}


def _index(what: str, name: str, known: Collection[str]) -> int:
    if name not in known:
        raise InputError(f"unknown {what} {name!r} (known: {', '.join(known)})")
    return list(known).index(name)


def _address(array: Bits) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _whole_blocks(array: Bits) -> Bits:
    tail = -array.shape[-1] % _BLOCK
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, tail)]) if tail else array


def _bytes(array: Array, name: str) -> tuple[Bits, Format]:
    bits, item_format = to_bits(array, name)
    if item_format.item_bytes != 1:
        raise InputError(f"{name!r} must have one-byte items, such as uint8")
    return bits, item_format


def quantize(x: Array, *, format: str = "e2m1", rule: str = "even", rounding: str = "rne") -> tuple[Array, Array]:
    """The codes and the e8m0 scales of blocks of 32 along the last axis. e2m1 codes come two to a byte."""
    _index("format", format, _ELEMENTS)
    choices = _index("rule", rule, _RULES), _index("rounding", rounding, _TIES)
    values = to_float32(x, "x")
    columns = values.shape[-1]
    if format == "e2m1" and columns % 2:
        raise InputError(f"e2m1 codes come in pairs, but the last axis of 'x' is {columns} long")
    if rule == "nearest" and format != "e2m1":
        raise InputError("the rule 'nearest' is for e2m1 only")
    values = _whole_blocks(values)
    codes = np.empty(values.shape, np.uint8)
    scales = np.empty((*values.shape[:-1], values.shape[-1] // _BLOCK), np.uint8)
    library("python_worker").ulpgate_quantize(
        format.encode(), *choices, ctypes.c_int64(scales.size), _address(values), _address(codes), _address(scales)
    )
    codes = codes[..., :columns]
    packed = codes[..., 0::2] | codes[..., 1::2] << 4 if format == "e2m1" else np.ascontiguousarray(codes)
    return like(x, packed, _ELEMENTS[format]), like(x, scales, Format.E8M0)


def dequantize(codes: Array, scales: Array, *, format: str = "e2m1") -> Array:
    """The float32 values of what quantize() gives."""
    _index("format", format, _ELEMENTS)
    items, factors = _bytes(codes, "codes")[0], _bytes(scales, "scales")[0]
    if format == "e2m1":
        items = np.stack((items & 15, items >> 4), axis=-1).reshape(*items.shape[:-1], 2 * items.shape[-1])
    columns = items.shape[-1]
    items = _whole_blocks(items)
    wanted = (*items.shape[:-1], items.shape[-1] // _BLOCK)
    if factors.size != math.prod(wanted) or factors.shape[-1] != wanted[-1]:
        raise InputError(f"'scales' has the shape {factors.shape}, but these codes need {wanted}")
    values = np.empty(items.shape, np.float32)
    library("python_worker").ulpgate_dequantize(
        format.encode(), ctypes.c_int64(factors.size), _address(items), _address(factors), _address(values)
    )
    return like(codes, np.ascontiguousarray(values[..., :columns]), Format.F32)


class _Layout:
    def __init__(self, name: str, plain_shape: tuple[int, ...], gate_up: bool) -> None:
        kind = _index("layout", name, _LAYOUTS)
        if len(plain_shape) not in (2, 3) or min(plain_shape) < 0:
            raise InputError(f"the plain side must be [rows, columns] or [experts, rows, columns], not {plain_shape}")
        experts, rows, columns = (1, *plain_shape)[-3:]
        if gate_up and not name.endswith("_moe"):
            raise InputError("gate_up is for the layouts scale_moe and weight_moe")
        row_multiple, column_multiple = _LAYOUTS[name]
        row_multiple = 32 if gate_up else row_multiple
        if rows % row_multiple or columns % column_multiple:
            raise InputError(
                f"{name} needs rows in multiples of {row_multiple} and columns of {column_multiple}, not {plain_shape}"
            )
        if name in ("scale_e8m0", "scale_128x4"):
            experts, rows = 1, experts * rows
        self.fields = np.array([kind, rows, columns, experts, gate_up], np.int64)
        padded = np.zeros(2, np.int64)
        library("python_worker").ulpgate_padded_shape(_address(self.fields), _address(padded))
        self.shuffled_shape = plain_shape if name.startswith("weight") else tuple(padded.tolist())
        if name == "scale_128x4":
            self.shuffled_shape = (math.prod(self.shuffled_shape),)

    def move(self, plain: Bits, shuffled: Bits, *, inverse: bool) -> None:
        library("python_worker").ulpgate_shuffle(
            _address(self.fields), int(inverse), _address(plain), _address(shuffled)
        )


def shuffle(x: Array, layout: str, *, gate_up: bool = False) -> Array:
    """Bytes [rows, columns] or [experts, rows, columns] in a shuffled layout, with its padding."""
    plain, item_format = _bytes(x, "x")
    known = _Layout(layout, plain.shape, gate_up)
    shuffled = np.empty(known.shuffled_shape, np.uint8)
    known.move(plain, shuffled, inverse=False)
    return like(x, shuffled, item_format)


def unshuffle(x: Array, layout: str, shape: tuple[int, ...] | None = None, *, gate_up: bool = False) -> Array:
    """The inverse of shuffle(). A scale layout needs the plain side's `shape`, which its padding hides."""
    shuffled, item_format = _bytes(x, "x")
    if shape is None and layout.startswith("scale"):
        raise InputError(f"{layout} is padded, so unshuffle needs the plain shape")
    known = _Layout(layout, shuffled.shape if shape is None else tuple(shape), gate_up)
    if shuffled.size != math.prod(known.shuffled_shape):
        raise InputError(f"'x' has the shape {shuffled.shape}, but {shape} shuffles to {known.shuffled_shape}")
    plain = np.empty(shuffled.shape if shape is None else shape, np.uint8)
    known.move(plain, shuffled, inverse=True)
    return like(x, plain, item_format)
