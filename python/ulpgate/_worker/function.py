"""A plain Python function as a kernel. The names of its parameters say what it gets."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ulpgate._arrays import Array
from ulpgate._native import InputError
from ulpgate._worker.adapter import Adapter, settle, take_outputs
from ulpgate._worker.device import Frame
from ulpgate.declaration import Declaration

_GUARDS = "outputs that it takes as parameters get guards and poison, and those that it returns get neither"
Arguments = tuple[list[Any], dict[str, Any]]


def _bind(
    function: Callable[..., Any], offered: Mapping[str, Any], inputs: Mapping[str, Any], optional: Mapping[str, Any]
) -> Arguments:
    """Parameters get what has their name. Those with other names and no default get the remaining inputs, in order.

    **kwargs gets the rest of `inputs` and `optional`.
    """
    parameters = inspect.signature(function).parameters
    unnamed = [name for name in inputs if name not in parameters]
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            keywords |= {key: inputs[key] for key in unnamed}
            keywords |= {key: value for key, value in optional.items() if key not in parameters}
            continue
        if parameter.kind == parameter.VAR_POSITIONAL:
            positional += [inputs[key] for key in unnamed]
            unnamed = []
            continue
        if name in offered:
            value = offered[name]
        elif parameter.default is not parameter.empty:
            value = parameter.default
        elif unnamed and parameter.kind != parameter.KEYWORD_ONLY:
            value = inputs[unnamed.pop(0)]
        else:
            raise InputError(f"this case has nothing for the parameter {name!r}; it offers {', '.join(offered)}")
        if parameter.kind == parameter.KEYWORD_ONLY:
            keywords[name] = value
        else:
            positional.append(value)
    return positional, keywords


class FunctionAdapter(Adapter):
    def __init__(self, name: str, function: Callable[..., Any], declaration: Declaration) -> None:
        super().__init__(name, declaration, _GUARDS)
        self._function = function
        self._named = inspect.signature(function).parameters
        self._arguments: Arguments = ([], {})
        self._to_return: list[str] = []
        self._returned: dict[str, Array] = {}

    def before(self, frame: Frame) -> None:
        self._to_return = [name for name in frame.outputs if name not in self._named]
        if self._to_return and self.declaration.capturable:
            raise InputError(
                f"a capturable kernel must fill its outputs, but this one does not take {self._to_return[0]!r}"
            )
        inputs = frame.inputs
        extras: dict[str, Any] = dict(frame.params)
        extras["config"] = ["auto", *self.declaration.configs][frame.config + 1]
        if (prepare := self.declaration.prepare) is not None:
            weights = {name: inputs[name] for name in frame.weights}
            positional, keywords = _bind(prepare, extras | weights, weights, extras)
            extras["prepared"] = prepare(*positional, **keywords)
            inputs = {name: array for name, array in inputs.items() if name not in weights}
        # A tensor wins over a parameter of its name, such as `lse` or `bias`.
        offered = extras | {name: buffer.array for name, buffer in frame.buffers.items()}
        self._arguments = _bind(
            self._function, offered, inputs, {name: offered[name] for name in extras if name not in frame.buffers}
        )

    def run(self) -> None:
        result = self._function(*self._arguments[0], **self._arguments[1])
        self._returned = settle(result, self._to_return) if self._to_return else {}

    def after(self, frame: Frame) -> None:
        returned, self._returned = self._returned, {}
        outputs = {name: frame.outputs[name] for name in returned}
        take_outputs(returned, outputs, [buffer.array for buffer in frame.buffers.values()])
