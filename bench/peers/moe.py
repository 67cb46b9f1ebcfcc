"""The peers of `moe`: `matmul_ogs` on MXFP4 weights, and torch's grouped products on widened ones.

The rows of `w1` alternate between gates and linear terms, so that `matmul_ogs` can fuse the activation.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import triton

from . import moe_kernels, mxfp4, ogs
from .report import Case, NoPeers, Row
from .timing import BF16_TOLERANCE, FP8_TOLERANCE, Peer, describe, listed

SWIGLU_ALPHA, SWIGLU_LIMIT = 1.702, 7.0
MOST_PAIRS = 1 << 14  # that one block of the sort can hold
FP8_WEIGHT_SCALE = 1 / 256

Reference = Callable[[bool], torch.Tensor]  # with or without quantized activations


@dataclass(frozen=True)
class Layer:
    x: torch.Tensor
    ids: torch.Tensor  # [tokens, topk]
    weights: torch.Tensor
    w1: mxfp4.Mxfp4  # [experts, 2 * d_expert, d_hidden]
    w2: mxfp4.Mxfp4  # [experts, d_hidden, d_expert]
    bias1: torch.Tensor | None
    bias2: torch.Tensor | None
    is_swiglu: bool
    experts: int
    used_share: float  # of the experts


def experts_used(case: Case, row: Row) -> float:
    """By our calls, on average. The row's least traffic counts only those, with their padding."""
    pad = int(case.params.get("pad", 256))
    hidden, inner = (triton.cdiv(case.size(key), pad) * pad for key in ("d_hidden", "d_expert"))
    expert_bytes = 3 * hidden * inner * 17 / 32 + (4 * (2 * inner + hidden) if "bias" in case.params else 0)
    token_bytes = 4 * case.size("d_hidden") + 8 * case.size("topk")
    return float((row.least_bytes - case.size("tokens") * token_bytes) / expert_bytes)


def draw_routing(tokens: int, experts: int, topk: int, shared: int, used: float) -> torch.Tensor:
    """The first even draw that uses `used` experts, or the nearest of a few hundred. The shared expert is the last."""
    draws = []
    for _ in range(300):
        routed = torch.rand(tokens, experts - shared).topk(topk - shared).indices
        ids = torch.cat((routed, torch.full((tokens, shared), experts - 1)), 1).int()
        draws.append((abs(len(ids.unique()) - used), ids))
        if draws[-1][0] < 0.6:
            break
    return min(draws, key=lambda draw: draw[0])[1]


def make_layer(case: Case, row: Row, device: str) -> Layer:
    tokens, experts, topk, hidden, inner = map(case.size, ("tokens", "experts", "topk", "d_hidden", "d_expert"))
    if tokens * topk > MOST_PAIRS:
        raise NoPeers(f"the peers' sort takes at most {MOST_PAIRS} pairs")
    ids = draw_routing(tokens, experts, topk, int(case.params.get("shared", 1)), experts_used(case, row))
    has_bias = "bias" in case.params
    return Layer(
        x=mxfp4.normal((tokens, hidden), device),
        ids=ids.to(device),
        weights=torch.rand((tokens, topk), device=device),
        w1=mxfp4.normal_mxfp4((experts, 2 * inner, hidden), device, hidden**-0.5),
        w2=mxfp4.normal_mxfp4((experts, hidden, inner), device, inner**-0.5),
        bias1=mxfp4.normal((experts, 2 * inner), device, 0.25).float() if has_bias else None,
        bias2=mxfp4.normal((experts, hidden), device, 0.25).float() if has_bias else None,
        is_swiglu="activation" in case.params,
        experts=experts,
        used_share=len(ids.unique()) / experts,
    )


def reference(layer: Layer, quantizes: bool) -> torch.Tensor:
    ids, topk = layer.ids.flatten(), layer.ids.shape[1]
    pairs, counts = ids.argsort(), ids.bincount(minlength=layer.experts).tolist()

    def project(x: torch.Tensor, weights: mxfp4.Mxfp4, bias: torch.Tensor | None) -> torch.Tensor:
        runs = (mxfp4.rounded(x.bfloat16()) if quantizes else x).float().split(counts)
        sums = torch.cat([run @ weights.values[expert].float().T for expert, run in enumerate(runs) if len(run)])
        return sums if bias is None else sums + bias[ids[pairs]]

    sums = project(layer.x[pairs // topk], layer.w1, layer.bias1)
    gate, linear = sums[:, 0::2], sums[:, 1::2]
    if layer.is_swiglu:
        gate = gate.clamp(max=SWIGLU_LIMIT)
        h = gate * torch.sigmoid(SWIGLU_ALPHA * gate) * (linear.clamp(-SWIGLU_LIMIT, SWIGLU_LIMIT) + 1)
    else:
        h = gate * torch.sigmoid(gate) * linear
    terms = project(h, layer.w2, layer.bias2) * layer.weights.flatten()[pairs, None]
    return terms.new_zeros(layer.x.shape).index_add_(0, pairs // topk, terms)


def ogs_tilings(rows_per_expert: int) -> list[tuple[int, dict[str, int]]]:
    """Warps and tiles: the library's choice, and lower tiles that are less empty."""
    tilings: list[tuple[int, dict[str, int]]] = [(4, {})]
    if rows_per_expert > 64:
        tilings += [(8, {}), (4, {"block_m": 64})]
    elif rows_per_expert > 16:
        tilings.append((4, {"block_m": 32}))
    return tilings


def ogs_peers(layer: Layer, quantizes: bool, expected: Reference) -> Iterator[Peer]:
    """The whole layer, and its two products alone."""
    activation = moe_kernels.swiglu if layer.is_swiglu else moe_kernels.silu
    fused = ogs.fused_activation(activation, SWIGLU_ALPHA, SWIGLU_LIMIT)

    def plan() -> tuple[moe_kernels.Sorted, Any]:
        order = moe_kernels.sort(layer.ids, layer.experts)
        return order, ogs.routing_data(order.counts, *layer.ids.shape)

    def call(
        w1: ogs.Weights, w2: ogs.Weights, tiles: dict[str, int], planned: Any, x: torch.Tensor, *data: torch.Tensor
    ) -> torch.Tensor:
        order, routing = planned or plan()
        prepare = mxfp4.round_trip if quantizes and not planned else lambda x: x
        first = {"bias": layer.bias1, "gather_indx": ogs.gather(order.pairs, order.rows), "fused_activation": fused}
        h = w1.multiply(prepare(x), data[0], data[1], tiles, routing_data=routing, **first)
        terms = w2.multiply(prepare(h), data[2], data[3], tiles, routing_data=routing, bias=layer.bias2)
        return moe_kernels.combine(terms, order.rows, layer.weights, layer.ids, None)

    for warps, tiles in ogs_tilings(layer.ids.numel() // layer.experts):
        w1, w2 = ogs.Weights(layer.w1, warps), ogs.Weights(layer.w2, warps)
        inputs, config = [layer.x, *w1.data, *w2.data], describe({"warps": warps, **tiles})
        peer = functools.partial(Peer, inputs=inputs, config=config, share_read=layer.used_share)
        yield peer(
            "quantize + matmul_ogs" if quantizes else "matmul_ogs",
            functools.partial(call, w1, w2, tiles, None),
            expected=functools.partial(expected, quantizes),
        )
        yield peer(
            "matmul_ogs, sorted",
            functools.partial(call, w1, w2, tiles, plan()),
            expected=functools.partial(expected, False),
            omits=listed("sorting", "quantizing activations" if quantizes else ""),
        )


def grouped_peer(layer: Layer, dtype: torch.dtype, quantizes: bool, expected: Reference) -> Peer:
    order = moe_kernels.sort(layer.ids, layer.experts)
    tokens, experts = order.pairs // layer.ids.shape[1], layer.ids.flatten()[order.pairs]
    ends, is_fp8 = order.counts.cumsum(0).int(), dtype == torch.float8_e4m3fn
    ones = layer.weights.new_ones(len(tokens))
    scales = {w.shape[1]: ones.new_full(w.shape[:2], FP8_WEIGHT_SCALE) for w in (layer.w1.values, layer.w2.values)}

    def product(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        if not is_fp8:
            return torch._grouped_mm(x, w.mT, ends)
        options = {"out_dtype": torch.bfloat16, "use_fast_accum": True}
        return torch._scaled_grouped_mm(x, w.mT, ones, scales[w.shape[1]], ends, **options)

    def call(x: torch.Tensor, w1: torch.Tensor, w2: torch.Tensor) -> torch.Tensor:
        sums = product(x.view(torch.int32).index_select(0, tokens).view(dtype), w1)
        h = x.new_empty((len(tokens), w2.shape[2]))
        moe_kernels.activation_kernel[(len(h), triton.cdiv(h.shape[1], 256))](
            sums, layer.bias1, experts, h, h.shape[1], SWIGLU_ALPHA, SWIGLU_LIMIT, layer.is_swiglu, num_warps=1
        )
        return moe_kernels.combine(product(h, w2), order.rows, layer.weights, layer.ids, layer.bias2)

    weights = [(w.values / FP8_WEIGHT_SCALE).to(dtype) if is_fp8 else w.values for w in (layer.w1, layer.w2)]
    return Peer(
        "grouped_mm fp8" if is_fp8 else "grouped_mm bf16",
        call,
        [layer.x.to(dtype), *weights],
        functools.partial(expected, False),
        omits=listed("widening the weights", "sorting", "quantizing activations" if quantizes or is_fp8 else ""),
        tolerance=FP8_TOLERANCE if is_fp8 else BF16_TOLERANCE,
        share_read=layer.used_share,
    )


def peers(case: Case, row: Row, device: str) -> Iterator[Peer]:
    sizes = ("tokens", "experts", "topk", "d_hidden", "d_expert")
    case.require_only(*sizes, "layout", "pad", "shared", "bias", activation=("swiglu",), act_quant=("none",))
    layer, quantizes = make_layer(case, row, device), "act_quant" not in case.params
    expected = functools.cache(functools.partial(reference, layer))
    if ogs.IS_INSTALLED:
        yield from ogs_peers(layer, quantizes, expected)
    for dtype in (torch.bfloat16, torch.float8_e4m3fn):
        yield grouped_peer(layer, dtype, quantizes, expected)
