"""Tensors in hand, such as a dump from production: judge them, or keep them as a case."""

import os
from collections.abc import Mapping
from typing import Any

from ulpgate import _abi
from ulpgate._arrays import DTYPE_NAMES, Array, to_bits
from ulpgate._native import InputError, as_fields, request
from ulpgate.report import Report

PathLike = str | os.PathLike[str]


def _variant(op: str, inputs: Mapping[str, Array]) -> dict[str, object]:
    """What the names of a GEMM's inputs leave no doubt about."""
    if op == "gemm" and "a_q" in inputs:
        return {"variant": "a4w4"}
    return {}


def _send(
    op: str, inputs: Mapping[str, Array], outputs: Mapping[str, Array], params: Mapping[str, object], **fields: object
) -> dict[str, Any]:
    held = [(name, *to_bits(array, name)) for name, array in (*inputs.items(), *outputs.items())]
    for name, _, item_format in held:
        if op == "mla" and item_format in (_abi.Format.E4M3FNUZ, _abi.Format.E5M2, _abi.Format.E5M2FNUZ):
            raise InputError(f"{name!r} is {DTYPE_NAMES[item_format]}, but the fp8 of mla is float8_e4m3fn")
    tensors = [
        _abi.Tensor.dense(name, bits.ctypes.data, item_format.stored, bits.shape) for name, bits, item_format in held
    ]
    return request(
        tensors, op=op, params=as_fields(_variant(op, inputs) | dict(params)), input_count=len(inputs), **fields
    )


def compare(
    op: str,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array],
    *,
    profile: str = "",
    tolerances: PathLike = "",
    check: bool = True,
    **params: object,
) -> Report:
    """Judges `outputs` by the CPU model of `op`. Tensors and `params` are named as in docs/operators.md.

    Sizes come from the shapes. It prints how sharp a pass was. With `check`, anything else raises VerificationError.
    """
    __tracebackhide__ = True
    report = Report(
        _send(op, inputs, outputs, params, verb="compare", profile=profile, tolerances=os.fspath(tolerances))
    )
    if report:
        print(report.checks[0])
    return report.require() if check else report


def save_case(path: PathLike, op: str, inputs: Mapping[str, Array], *, note: str = "", **params: object) -> None:
    """Writes a case file, with the model's outputs, for `ulpgate verify` or a corpus."""
    _send(op, inputs, {}, params, verb="save", path=os.fspath(path), note=note)
