"""Is a low-precision GPU kernel right? And only then: how fast is it? docs/python.md is the manual."""

from ulpgate import kernels, sim
from ulpgate._native import InputError
from ulpgate.commands import bench, fuzz, verify
from ulpgate.declaration import kernel
from ulpgate.formats import dequantize, quantize, shuffle, unshuffle
from ulpgate.judging import compare, save_case
from ulpgate.report import Check, Report, VerificationError

__all__ = [
    "Check",
    "InputError",
    "Report",
    "VerificationError",
    "bench",
    "compare",
    "dequantize",
    "fuzz",
    "kernel",
    "kernels",
    "quantize",
    "save_case",
    "shuffle",
    "sim",
    "unshuffle",
    "verify",
]
