"""What stands between a call and the user's function, and the outputs that such a function returns."""

import abc
import contextlib
import sys
from collections.abc import Mapping

import numpy as np

from ulpgate._arrays import Array, describe_misfit, fits, is_torch, to_bits, torch_bits
from ulpgate._native import InputError
from ulpgate._worker.device import Buffer, Frame
from ulpgate.declaration import Declaration


class Adapter(abc.ABC):
    """Only run() is timed."""

    def __init__(self, name: str, declaration: Declaration, remarks: str, probe: str = "") -> None:
        self.name, self.declaration, self.remarks, self.probe = name, declaration, remarks, probe

    @abc.abstractmethod
    def before(self, frame: Frame) -> None: ...

    @abc.abstractmethod
    def run(self) -> None: ...

    @abc.abstractmethod
    def after(self, frame: Frame) -> None: ...


def _by_name(result: object, names: list[str]) -> Mapping[str, Array]:
    if isinstance(result, Mapping):
        if missing := [name for name in names if name not in result]:
            raise InputError(f"the kernel returned no {missing[0]!r}; it must return {', '.join(names)}")
        return result
    items = list(result) if isinstance(result, tuple | list) else [result]
    if result is None or len(items) < len(names):
        got = "None" if result is None else f"{len(items)} of them"
        raise InputError(
            f"the kernel must return {', '.join(names)}, or take parameters of those names, but it returned {got}"
        )
    return dict(zip(names, items, strict=False))


def _plain(name: str, array: Array) -> Array:
    if type(array) is np.ndarray:
        return array
    if not hasattr(array, "dtype"):
        raise InputError(f"the kernel returned a {type(array).__name__} for {name!r}, not an array")
    if not is_torch(array):
        return to_bits(array, name)[0]
    torch = sys.modules["torch"]
    if type(array) not in (torch.Tensor, torch.nn.Parameter):
        raise InputError(f"the kernel returned a {type(array).__name__} for {name!r}; it must be a plain torch.Tensor")
    return torch.Tensor.detach(array)


def settle(result: object, names: list[str]) -> dict[str, Array]:
    """What a function returned, as plain arrays by name. This is timed, since a proxy may work only when it is read."""
    returned = _by_name(result, names)
    return {name: _plain(name, returned[name]) for name in names}


def _take(name: str, array: Array, output: Buffer) -> None:
    shape = tuple(output.array.shape)
    if not fits(array, output.format, shape):
        raise InputError(f"for {name!r} the kernel returned {describe_misfit(array, output.format, shape)}")
    if is_torch(array) and is_torch(output.array):
        torch_bits(output.array).copy_(torch_bits(array))
    else:
        target = torch_bits(output.array).numpy() if is_torch(output.array) else output.array
        target[...] = to_bits(array, name)[0].view(target.dtype)


def _shares_memory(array: Array, other: Array) -> bool:
    if is_torch(array) != is_torch(other):
        return False
    if is_torch(array):
        return bool(array.untyped_storage().data_ptr() == other.untyped_storage().data_ptr())
    return np.may_share_memory(array, other)


def take_outputs(returned: Mapping[str, Array], outputs: Mapping[str, Buffer], inputs: list[Array]) -> None:
    """Copies what a function returned to the judge, and then poisons it.

    The function, or its allocator, may hand out the same memory again, and the last answer must not be waiting there.
    """
    for name, output in outputs.items():
        _take(name, returned[name], output)
    for array in (returned[name] for name in outputs):
        if any(_shares_memory(array, other) for other in inputs):
            continue
        # It may be read-only, or broadcast.
        with contextlib.suppress(RuntimeError, ValueError, TypeError):
            if is_torch(array):
                torch_bits(array).fill_(255 if array.element_size() == 1 else -1)
            else:
                array.view(f"i{array.itemsize}")[...] = -1
