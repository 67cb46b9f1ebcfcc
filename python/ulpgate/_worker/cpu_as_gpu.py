"""Lets torch code that names the device "cuda" run unchanged on CPU tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def _on_cpu(value: Any) -> Any:
    is_device = isinstance(value, torch.device) or (isinstance(value, str) and value.partition(":")[0] == "cuda")
    return torch.device("cpu") if is_device and torch.device(value).type == "cuda" else value


class _Redirect(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function is torch.Tensor.cuda:
            return args[0]
        if getattr(function, "__self__", None) is torch.Tensor.is_cuda:
            return True
        if function is torch.device:
            return _on_cpu(function(*args, **(kwargs or {})))
        return function(*map(_on_cpu, args), **{name: _on_cpu(value) for name, value in (kwargs or {}).items()})


def activate() -> None:
    """For the rest of the process."""
    torch.cuda.synchronize = torch.cuda.empty_cache = torch.cuda._lazy_init = lambda *_args, **_kwargs: None
    torch.cuda.current_device = lambda: 0
    _Redirect().__enter__()
