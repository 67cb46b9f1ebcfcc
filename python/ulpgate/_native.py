"""Finds and loads the native side of the package."""

import ctypes
import functools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ulpgate import _abi


class InputError(ValueError):
    """Bad usage or bad input. The message names the cause."""


@functools.cache
def support_folder() -> Path:
    """lib/ulpgate: inside the package in a wheel, and around it in a build folder or an install tree."""
    package = Path(os.path.abspath(__file__)).parent  # a build folder links to the sources, so links stay
    for folder in (package / "_tree/lib/ulpgate", package.parent.parent):
        if (folder / "python_worker.so").exists():
            return folder
    raise ImportError(
        "ulpgate's libraries are not built: pip install it, or put build/lib/ulpgate/python on PYTHONPATH"
    )


def program() -> Path:
    prefix = support_folder().parent.parent
    installed = prefix / "bin/ulpgate"
    return installed if installed.exists() else prefix / "ulpgate"


@functools.cache
def library(name: str, mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    path = support_folder() / f"{name}.so"
    if not path.exists():
        raise InputError(f"ulpgate was built without {path.name}, as its compiler was not found")
    return ctypes.CDLL(str(path), mode)


def as_fields(params: Mapping[str, object]) -> dict[str, str]:
    """Parameters as a case line writes them."""
    return {name: str(int(value) if isinstance(value, bool) else value) for name, value in params.items()}


def request(tensors: Sequence[_abi.Tensor] = (), **fields: object) -> dict[str, Any]:
    """Asks python/native/judge.cpp."""
    ask = library("python_judge").ulpgate_request
    ask.restype = ctypes.c_char_p
    array = (_abi.Tensor * len(tensors))(*tensors)
    reply: dict[str, Any] = json.loads(ask(json.dumps(fields).encode(), array, ctypes.c_size_t(len(tensors))))
    if "error" in reply:
        raise InputError(reply["error"])
    return reply
