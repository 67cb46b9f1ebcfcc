"""The worker's buffers as arrays, and the stream that a call runs on."""

import contextlib
import ctypes
import importlib
import importlib.util
import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ulpgate import _abi
from ulpgate._arrays import Array, bits_dtype, torch_dtype
from ulpgate._native import InputError


@dataclass(frozen=True)
class Buffer:
    array: Array
    format: _abi.Format


@dataclass(frozen=True)
class Frame:
    """One call, as Python sees it."""

    params: dict[str, int | float | str]
    buffers: dict[str, Buffer]  # the inputs, then the outputs
    input_count: int
    weights: list[str]
    config: int

    @property
    def inputs(self) -> dict[str, Array]:
        return {name: buffer.array for name, buffer in list(self.buffers.items())[: self.input_count]}

    @property
    def outputs(self) -> dict[str, Buffer]:
        return dict(list(self.buffers.items())[self.input_count :])


class Device:
    def __init__(self, name: str, target: str) -> None:
        kind, _, index = name.partition(":")
        self.name, self.target = name, target
        self.is_simulated = kind == "sim"
        self.is_gpu = kind in ("cuda", "hip")
        self.torch_name = f"cuda:{index or 0}" if self.is_gpu else "cpu"

    def choose_arrays(self, wanted: str) -> str:
        """Checks that the library is there, and that it reaches this device."""
        has_torch = wanted != "numpy" and importlib.util.find_spec("torch") is not None
        if wanted == "torch" and not has_torch:
            raise InputError("the kernel takes torch tensors, but this Python has no torch")
        if self.is_gpu and not (has_torch and importlib.import_module("torch").cuda.is_available()):
            raise InputError(f"only a torch that is built for it reaches device {self.name}; try --device sim or host")
        return "torch" if has_torch else "numpy"

    def on_stream(self, stream: int | None) -> contextlib.AbstractContextManager[Any]:
        if not self.is_gpu:
            return contextlib.nullcontext()
        cuda = importlib.import_module("torch").cuda
        cuda.set_device(self.torch_name)
        manager: contextlib.AbstractContextManager[Any] = cuda.stream(cuda.ExternalStream(stream))
        return manager

    def view(self, tensor: _abi.Tensor, arrays: str) -> Buffer:
        item_format = _abi.Format(tensor.format)
        shape, strides = tuple(tensor.shape[: tensor.rank]), tuple(tensor.strides[: tensor.rank])
        items = (
            1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) if math.prod(shape) else 0
        )
        size = items * item_format.item_bytes
        if arrays == "numpy":
            memory = (ctypes.c_uint8 * size).from_address(tensor.data) if size else None
            byte_strides = [stride * item_format.item_bytes for stride in strides] if size else None
            return Buffer(np.ndarray(shape, bits_dtype(item_format), memory, strides=byte_strides), item_format)
        torch = importlib.import_module("torch")
        if size == 0:
            return Buffer(torch.empty(shape, dtype=torch_dtype(item_format), device=self.torch_name), item_format)
        if self.is_gpu:
            interface = {"shape": (size,), "typestr": "|u1", "data": (tensor.data, False), "version": 2}
            flat = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=self.torch_name)
        else:
            flat = torch.frombuffer((ctypes.c_uint8 * size).from_address(tensor.data), dtype=torch.uint8)
        return Buffer(flat.view(torch_dtype(item_format)).as_strided(shape, strides), item_format)

    def frame(self, call: _abi.Call, arrays: str, roles: bytes) -> Frame:
        """`roles` has a letter for each tensor: i for an input, w for a weight, o for an output."""
        params = {
            param.name.decode(): _abi.number_or_text(param.text.decode()) for param in call.params[: call.param_count]
        }
        buffers = {tensor.name.decode(): self.view(tensor, arrays) for tensor in call.tensors[: call.tensor_count]}
        weights = [name for name, role in zip(buffers, roles, strict=True) if role == ord("w")]
        return Frame(params, buffers, len(roles) - roles.count(b"o"), weights, call.config)
