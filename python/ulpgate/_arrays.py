"""Between the user's arrays and raw bits. torch is never imported here unless a tensor of it is at hand."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

from ulpgate._abi import MAX_RANK, Format
from ulpgate._native import InputError

# A torch tensor, a NumPy array, or anything with DLPack or the buffer protocol.
Array = Any
Bits = np.ndarray[Any, np.dtype[Any]]

# The names that torch and ml_dtypes share.
DTYPE_NAMES = {
    Format.F32: "float32",
    Format.BF16: "bfloat16",
    Format.I32: "int32",
    Format.BYTES: "uint8",
    Format.E2M1_PAIR: "float4_e2m1fn_x2",
    Format.E4M3FN: "float8_e4m3fn",
    Format.E4M3FNUZ: "float8_e4m3fnuz",
    Format.E5M2: "float8_e5m2",
    Format.E5M2FNUZ: "float8_e5m2fnuz",
    Format.E8M0: "float8_e8m0fnu",
}
_FORMATS = {name: item_format for item_format, name in DTYPE_NAMES.items()} | {"uint16": Format.BF16}


def is_torch(array: Array) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def dtype_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def format_of(array: Array) -> Format | None:
    """uint8 stands for any one-byte format, and uint16 for the bits of bf16."""
    return _FORMATS.get(dtype_name(array))


def fits(array: Array, wanted: Format, shape: tuple[int, ...]) -> bool:
    return format_of(array) in (wanted, wanted.stored) and (tuple(array.shape) or (1,)) == shape


def describe_misfit(array: Array, wanted: Format, shape: tuple[int, ...]) -> str:
    return f"{dtype_name(array)} {tuple(array.shape)}, but this case needs {DTYPE_NAMES.get(wanted, 'uint8')} {shape}"


def bits_dtype(item_format: Format) -> np.dtype[Any]:
    return np.dtype({Format.F32: "float32", Format.BF16: "uint16", Format.I32: "int32"}.get(item_format, "uint8"))


def torch_dtype(item_format: Format) -> Any:
    torch = importlib.import_module("torch")
    return getattr(torch, DTYPE_NAMES.get(item_format, "uint8"), torch.uint8)


def torch_bits(tensor: Array) -> Array:
    """A view that every torch operation takes."""
    torch = sys.modules["torch"]
    return tensor.view({1: torch.uint8, 2: torch.int16, 4: torch.int32}[tensor.element_size()])


def to_bits(array: Array, name: str) -> tuple[Bits, Format]:
    """A dense array on the host, in the dtype of bits_dtype(). It may share the memory of `array`."""
    if not is_torch(array):
        is_foreign = hasattr(array, "__dlpack__") and not hasattr(array, "__array__")
        array = np.from_dlpack(array) if is_foreign else np.asarray(array)
    if dtype_name(array) == "int64":
        wide = array.cpu().numpy() if is_torch(array) else array
        array = wide.astype(np.int32)
        if not np.array_equal(array, wide):
            raise InputError(f"{name!r} holds an index that does not fit int32")
    item_format = format_of(array)
    if item_format is None:
        raise InputError(f"{name!r} has the dtype {dtype_name(array)}; ulpgate takes {', '.join(_FORMATS)}")
    if array.ndim > MAX_RANK:
        raise InputError(f"{name!r} has {array.ndim} axes, and the limit is {MAX_RANK}")
    if is_torch(array):
        array = torch_bits(array.detach()).cpu().numpy()
    return np.ascontiguousarray(array).view(bits_dtype(item_format)), item_format


def like(model: Array, bits: Bits, item_format: Format) -> Array:
    """`bits` as a torch tensor on the device of `model`, if that is one; else as they are."""
    if not is_torch(model):
        return bits
    signed = bits.view(np.int16) if item_format == Format.BF16 else bits
    return sys.modules["torch"].from_numpy(signed).to(model.device).view(torch_dtype(item_format))


def to_float32(array: Array, name: str) -> Bits:
    bits, item_format = to_bits(array, name)
    if item_format not in (Format.F32, Format.BF16):
        raise InputError(f"{name!r} must be float32 or bfloat16, not {DTYPE_NAMES[item_format]}")
    return bits if item_format == Format.F32 else (bits.astype(np.uint32) << 16).view(np.float32)
