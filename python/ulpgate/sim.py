"""gfx950 code on CPU tensors, through the simulator: Triton kernels, and bare code objects."""

import contextlib
import ctypes
import functools
import importlib
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from ctypes import c_char_p, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ulpgate._arrays import Array, is_torch
from ulpgate._native import InputError, library


class SimulatorError(RuntimeError):
    """The simulator found a fault in a kernel, or could not launch it."""


class _Settings(ctypes.Structure):
    _fields_ = (
        ("seed", c_uint64),
        ("max_steps", c_uint64),
        ("threads", c_int32),
        ("harsh_sums", c_int32),
        ("warn_on_lds", c_int32),
    )


class _Finding(ctypes.Structure):
    _fields_ = (("kind", c_char_p), ("text", c_char_p), ("is_warning", c_int32))


_Visitor = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Finding), c_void_p)


class _Interface(ctypes.Structure):
    """The start of ulpgate_sim, in sim/interface.h."""

    _fields_ = (
        ("configure", ctypes.CFUNCTYPE(None, ctypes.POINTER(_Settings))),
        ("take_findings", ctypes.CFUNCTYPE(None, _Visitor, c_void_p)),
    )


class Runtime:
    """The simulator in this process."""

    def __init__(self) -> None:
        self.hip = library("simulator", ctypes.RTLD_GLOBAL)
        self.hip.ulpgate_sim_v1.restype = ctypes.POINTER(_Interface)
        self.hip.hipGetErrorString.restype = c_char_p
        self.interface = self.hip.ulpgate_sim_v1().contents
        self.interface.configure(_Settings(seed=1))
        self.reports_findings = True  # in the worker they go into the verdict instead

    def check(self, status: int) -> None:
        """Raises for the findings so far, and for a status that is not success."""
        texts: list[str] = []

        def visit(finding: Any, _context: object) -> None:
            text = finding.contents.text.decode(errors="replace")
            if finding.contents.is_warning:
                warnings.warn(text, stacklevel=1)
            else:
                texts.append(text)

        if self.reports_findings:
            self.interface.take_findings(_Visitor(visit), None)
        if status != 0:
            self.hip.hipGetLastError()
        if texts or status != 0:
            raise SimulatorError("\n".join(texts) or self.hip.hipGetErrorString(status).decode())

    @contextlib.contextmanager
    def lend(self, arrays: Sequence[Array]) -> Iterator[None]:
        """Makes the memory under each array an allocation, so that accesses outside all of them are findings."""
        lent = []
        for address, size in sorted({_extent(array) for array in arrays}, key=lambda extent: (extent[0], -extent[1])):
            # It is refused where the simulator knows the memory already.
            if size > 0 and self.hip.hipHostRegister(c_void_p(address), c_size_t(size), 0) == 0:
                lent.append(address)
        self.hip.hipGetLastError()
        try:
            yield
        finally:
            for address in lent:
                self.hip.hipHostUnregister(c_void_p(address))


@functools.cache
def runtime() -> Runtime:
    return Runtime()


def _extent(array: Array) -> tuple[int, int]:
    if is_torch(array):
        if array.device.type != "cpu":
            raise InputError(f"the simulator takes CPU tensors, not one on {array.device}")
        return array.untyped_storage().data_ptr(), array.untyped_storage().nbytes()
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.ctypes.data, array.nbytes


def _packed(argument: object) -> bytes:
    if is_torch(argument):
        return bytes(c_void_p(argument.data_ptr()))  # type: ignore[attr-defined]
    if isinstance(argument, np.ndarray):
        return bytes(c_void_p(argument.ctypes.data))
    if isinstance(argument, np.generic):
        return argument.tobytes()
    if isinstance(argument, bytes):
        return argument
    raise InputError(
        f"a kernel argument must be an array, bytes, or a sized scalar such as numpy.int32, not {argument!r}"
    )


def configure(*, seed: int = 1, accumulation: str = "exact", warn_lds: bool = False, threads: int = 0) -> None:
    """As the flags of `ulpgate sim`, for later launches."""
    if accumulation not in ("exact", "harsh"):
        raise InputError(f"accumulation must be 'exact' or 'harsh', not {accumulation!r}")
    runtime().interface.configure(_Settings(seed, 0, threads, accumulation == "harsh", warn_lds))


class CodeObject:
    """A gfx950 code object, from a file or its bytes."""

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        image = source if isinstance(source, bytes) else Path(source).read_bytes()
        self._module = c_void_p()
        # Only a file tells the runtime its length, and so lets it name a truncated object.
        with tempfile.NamedTemporaryFile(suffix=".co") as file:
            file.write(image)
            file.flush()
            path = os.fsencode(file.name if isinstance(source, bytes) else source)
            runtime().check(runtime().hip.hipModuleLoad(ctypes.byref(self._module), path))

    def launch(
        self, name: str, grid: Sequence[int], block: Sequence[int], *arguments: object, lds_bytes: int = 0
    ) -> None:
        """Runs a kernel to its end. `grid` counts workgroups. A finding raises SimulatorError."""
        sim = runtime()
        function = c_void_p()
        if sim.hip.hipModuleGetFunction(ctypes.byref(function), self._module, name.encode()) != 0:
            sim.hip.hipGetLastError()
            raise InputError(f"the code object has no kernel {name!r}")
        # Each argument lies at its natural alignment, and the runtime checks the total against the kernel's.
        packed = b""
        for item in map(_packed, arguments):
            packed += bytes(-len(packed) % min(len(item) & -len(item) or 1, 8)) + item
        buffer, size = ctypes.create_string_buffer(packed), c_size_t(len(packed))
        extra = (c_void_p * 5)(1, ctypes.addressof(buffer), 2, ctypes.addressof(size), 3)  # HIP_LAUNCH_PARAM_*
        sizes = [*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3]]
        with sim.lend([item for item in arguments if is_torch(item) or isinstance(item, np.ndarray)]):
            status = sim.hip.hipModuleLaunchKernel(function, *sizes, lds_bytes, None, None, extra)
            sim.check(sim.hip.hipDeviceSynchronize() or status)


def use_for_triton() -> None:
    """From now on Triton compiles for gfx950, and its kernels run on the simulator with CPU tensors."""
    importlib.import_module("ulpgate._triton").activate()
