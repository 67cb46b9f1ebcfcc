"""Imports FILE.py:FUNCTION, and makes kernels of it."""

import dataclasses
import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ulpgate import sim
from ulpgate._native import InputError
from ulpgate._worker import submission
from ulpgate._worker.adapter import Adapter
from ulpgate._worker.device import Device
from ulpgate._worker.function import FunctionAdapter
from ulpgate.declaration import ATTRIBUTE, Declaration


class _AfterImport(importlib.abc.MetaPathFinder):
    """Acts as soon as a package has been imported. Importing it here would cost every other kernel seconds."""

    def __init__(self, package: str, action: Callable[[], None]) -> None:
        self._package, self._action = package, action

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path, target) if name == self._package else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: types.ModuleType) -> None:
            execute(module)
            self._action()

        vars(spec.loader)["exec_module"] = execute_and_act
        return spec


def _use_cpu_as_gpu() -> None:
    importlib.import_module("ulpgate._worker.cpu_as_gpu").activate()


@functools.cache
def _stand_in_for_gpu(device: Device) -> None:
    if not device.is_gpu:
        sys.meta_path.insert(0, _AfterImport("torch", _use_cpu_as_gpu))
    if device.is_simulated:
        sys.meta_path.insert(0, _AfterImport("triton", sim.use_for_triton))


@functools.cache
def _import(path: Path) -> types.ModuleType:
    # A file inside a package keeps its package, for its relative imports.
    root = path.parent
    while (root / "__init__.py").exists() and root != root.parent:
        root = root.parent
    sys.path.insert(1, str(root))
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if name in sys.modules or not all(part.isidentifier() for part in name.split(".")):
        name = f"ulpgate_kernel_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"cannot import {path}")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _function_of(module: types.ModuleType, name: str) -> tuple[str, Any]:
    own = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, types.FunctionType) and value.__module__ == module.__name__
    }
    declared = [key for key, value in own.items() if hasattr(value, ATTRIBUTE)]
    name = name or (declared[0] if len(declared) == 1 else submission.ENTRY if submission.ENTRY in vars(module) else "")
    function = getattr(module, name, None)
    if not callable(function):
        lack = f"has no function {name!r}" if name else "needs :FUNCTION after its name"
        raise InputError(f"{module.__file__} {lack} (it has: {', '.join(own) or 'none'})")
    return name, function


def load(reference: str, device: Device, op: str, domain: str) -> list[Adapter]:
    """`op` and `domain` are those of the command line, and may be empty."""
    file, _, name = reference.rpartition(":")
    try:
        source = Path(file).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    _stand_in_for_gpu(device)
    if name in ("", submission.ENTRY) and submission.ENTRY in source:
        device.choose_arrays("torch")
        submission.supply_task_module()
    name, function = _function_of(_import(Path(file)), name)

    adapters: list[Adapter]
    if name == submission.ENTRY and not hasattr(function, ATTRIBUTE):
        task = submission.find_task(source, op)
        adapters = [submission.SubmissionAdapter(function, task, form, device) for form in task.forms]
    else:
        declaration = getattr(function, ATTRIBUTE, Declaration(op))
        if not declaration.op:
            raise InputError(f"say which operator {name} computes: give one --op, or use @ulpgate.kernel")
        adapters = [FunctionAdapter(name, function, declaration)]
    for adapter in adapters:
        declared = adapter.declaration
        narrowed = " && ".join(filter(None, (declared.domain, domain)))
        adapter.declaration = dataclasses.replace(
            declared, domain=narrowed, arrays=device.choose_arrays(declared.arrays)
        )
    return adapters
