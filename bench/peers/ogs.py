"""`matmul_ogs` of Triton's `triton_kernels`, on bf16 activations and MXFP4 weights in its layout for Hopper."""

import dataclasses
from typing import Any

import torch

from .mxfp4 import Mxfp4

try:
    from triton_kernels import matmul_ogs as ogs
    from triton_kernels import tensor as tensors
    from triton_kernels.matmul_ogs_details import opt_flags
    from triton_kernels.tensor_details import layout

    IS_INSTALLED = True
except ImportError:
    IS_INSTALLED = False


class Weights:
    """[experts, N, K], repacked once. A block of `warps` warps takes 32 times as many of the N rows."""

    def __init__(self, plain: Mxfp4, warps: int) -> None:
        # The kernel reads a whole step's scales, also past the end of K.
        scales = torch.nn.functional.pad(plain.scales, (0, -plain.scales.shape[-1] % 8))
        self.codes = tensors.convert_layout(
            tensors.wrap_torch_tensor(plain.codes.mT, dtype=tensors.FP4), layout.HopperMXValueLayout, mx_axis=1
        )
        self.scales = tensors.convert_layout(
            tensors.wrap_torch_tensor(scales.mT), layout.HopperMXScaleLayout, mx_axis=1, num_warps=warps
        )
        self.data = [self.codes.data, self.scales.data]

    def multiply(
        self, x: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor, tiling: dict[str, int], **options: Any
    ) -> torch.Tensor:
        """`codes` and `scales` are a copy of `data`. What `tiling` leaves open, the library chooses."""
        precision = ogs.PrecisionConfig(weight_scale=with_data(self.scales, scales))
        opt_flags.update_opt_flags_constraints(tiling)
        try:
            return ogs.matmul_ogs(
                x, with_data(self.codes, codes), options.pop("bias", None), precision_config=precision, **options
            )
        finally:
            opt_flags.reset_opt_flags_constraints()


def with_data(tensor: Any, data: torch.Tensor) -> Any:
    return dataclasses.replace(tensor, storage=tensors.Storage(data, tensor.storage.layout))


def routing_data(counts: torch.Tensor, tokens: int, topk: int) -> Any:
    """Launches the library's planning for experts that have `counts` rows each."""
    return ogs.RoutingData(None, counts, len(counts), topk, tensors.make_ragged_tensor_metadata(counts, tokens * topk))


def gather(pairs: torch.Tensor, rows: torch.Tensor) -> Any:
    return ogs.GatherIndx(pairs, rows)


def fused_activation(function: Any, alpha: float, limit: float) -> Any:
    """`function(sums, alpha, limit)` makes one column of each two."""
    specs = ogs.FnSpecs(function.__name__, function, ("alpha", "limit"), reduction_n=2)
    return ogs.FusedActivation(specs, (alpha, limit))
