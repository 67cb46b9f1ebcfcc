"""A GPU MODE submission as a kernel.

Submissions cache what they derive from weights, keyed on an object's identity or its address. So each set of values
gets tensors of its own, as in the contest, and gets the very same ones when it recurs.
"""

import importlib
import re
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ulpgate._arrays import Array, is_torch, torch_bits
from ulpgate._native import InputError
from ulpgate._worker.adapter import Adapter, settle, take_outputs
from ulpgate._worker.device import Device, Frame
from ulpgate._worker.tasks import TASKS, Form, Task
from ulpgate.declaration import Declaration

ENTRY = "custom_kernel"
_REMARKS = "it gets copies and returns its output, so no guards apply; its inputs must stay unchanged"
_SETS_KEPT = 2  # a check alternates between two


def find_task(source: str, op: str) -> Task:
    named = re.search(r"^\s*#!\s*POPCORN\s+leaderboards?\s+(\S+)", source, re.MULTILINE | re.IGNORECASE)
    task = TASKS.get(named[1].lower()) if named else None
    task = task or next((task for task in TASKS.values() if task.op == op), None)
    if task is None:
        found = f"names the leaderboard {named[1]!r}" if named else "has no '#!POPCORN leaderboard' line"
        raise InputError(f"the submission {found}; ulpgate knows {', '.join(TASKS)}, or give --op gemm, mla or moe")
    return task


def supply_task_module() -> None:
    module = types.ModuleType("task")
    vars(module).update(
        input_t=tuple[Any, ...], output_t=importlib.import_module("torch").Tensor, TestSpec=dict[str, Any]
    )
    sys.modules["task"] = module


class _Identities:
    """Gives tensors whose id() no earlier one had, so that a cache keyed on it never takes new weights for old."""

    def __init__(self) -> None:
        self._used: set[int] = set()
        self._spent: list[Array] = []  # emptied, and kept so that their ids stay taken

    def fresh(self, item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(self.fresh, item))
        if isinstance(item, dict):
            return {key: self.fresh(value) for key, value in item.items()}
        if not is_torch(item):
            return item
        while id(alias := item.detach()) in self._used:
            self._spent.append(alias.set_())
        self._used.add(id(alias))
        return alias


@dataclass
class _ValueSet:
    params: dict[str, Any]
    tensors: dict[str, Array]  # copies of the inputs, which `data` shares
    data: tuple[Any, ...]

    def holds(self, frame: Frame) -> bool:
        equal = importlib.import_module("torch").equal
        return self.params == frame.params and all(
            equal(torch_bits(self.tensors[name]), torch_bits(array)) for name, array in frame.inputs.items()
        )


class SubmissionAdapter(Adapter):
    _identities = _Identities()

    def __init__(self, function: Callable[[Any], Any], task: Task, form: Form, device: Device) -> None:
        choices = "".join(f" && {name} == {value}" for name, value in form.choices.items())
        profile = form.gfx950_profile if device.target == "gfx950" else form.profile
        declaration = Declaration(task.op, profile, task.domain + choices, ("finite_inputs",), arrays="torch")
        probe = " ".join([task.op, task.probe, *(f"{name}={value}" for name, value in form.choices.items())])
        super().__init__(
            f"{ENTRY}[{form.name}]" if form.name else ENTRY, declaration, _REMARKS, probe if form.name else ""
        )
        self._function, self._task = function, task
        self._sets: list[_ValueSet] = []  # the current one last
        self._to_return: list[str] = []
        self._returned: dict[str, Array] = {}

    def before(self, frame: Frame) -> None:
        self._to_return = list(frame.outputs)
        known = next((index for index, values in enumerate(self._sets) if values.holds(frame)), None)
        if known is not None:
            self._sets.append(self._sets.pop(known))
            return
        tensors = {name: torch_bits(array).clone().view(array.dtype) for name, array in frame.inputs.items()}
        values = _ValueSet(frame.params, tensors, self._identities.fresh(self._task.make_data(tensors, frame.params)))
        # A result that is cached by identity would be this one, for the negated activations.
        values.data[0].neg_()
        take_outputs(settle(self._function(values.data), self._to_return), frame.outputs, list(tensors.values()))
        values.data[0].neg_()
        self._sets = [*self._sets[1 - _SETS_KEPT :], values]

    def run(self) -> None:
        self._returned = settle(self._function(self._sets[-1].data), self._to_return)

    def after(self, frame: Frame) -> None:
        returned, self._returned = self._returned, {}
        tensors = self._sets[-1].tensors
        take_outputs(returned, frame.outputs, list(tensors.values()))
        for name, array in frame.inputs.items():  # so that the judge sees a changed input
            torch_bits(array).copy_(torch_bits(tensors[name]))
