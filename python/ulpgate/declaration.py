"""What a Python kernel says about itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from ulpgate._abi import ASSUMPTIONS
from ulpgate._native import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
ATTRIBUTE = "__ulpgate__"


@dataclass(frozen=True)
class Declaration:
    op: str = ""
    profile: str = ""
    domain: str = ""
    assumes: Sequence[str] = ()
    prepare: Callable[..., Any] | None = None
    configs: Mapping[str, str] = field(default_factory=dict)
    deterministic: bool = False
    capturable: bool = False
    arrays: str = ""


def kernel(
    op: str,
    *,
    profile: str = "",
    domain: str = "",
    assumes: Sequence[Literal["zero_padding", "finite_inputs"]] = (),
    prepare: Callable[..., Any] | None = None,
    configs: Mapping[str, str] | None = None,
    deterministic: bool = False,
    capturable: bool = False,
    arrays: Literal["", "torch", "numpy"] = "",
) -> Callable[[Function], Function]:
    """Declares a function to be a kernel of `op`, and leaves it as it is. docs/python.md explains each argument."""
    for name in [assumes] if isinstance(assumes, str) else assumes:
        if name not in ASSUMPTIONS or isinstance(assumes, str):
            raise InputError(f"'assumes' must be a list of some of {', '.join(ASSUMPTIONS)}, not {assumes!r}")
    if arrays not in ("", "torch", "numpy"):
        raise InputError(f"'arrays' must be 'torch' or 'numpy', not {arrays!r}")
    if capturable and prepare is not None:
        raise InputError("a kernel with 'prepare' cannot be 'capturable': a graph would keep the first weights")

    def declare(function: Function) -> Function:
        declaration = Declaration(
            op, profile, domain, assumes, prepare, configs or {}, deterministic, capturable, arrays
        )
        setattr(function, ATTRIBUTE, declaration)
        return function

    return declare
