"""Plain Triton for what surrounds the two products of an MoE layer: the sort, the activation and the weighted sum."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl


class Sorted(NamedTuple):
    """A pair is a token's slot, numbered as in `topk_ids`. A row is its place among the pairs sorted by expert."""

    pairs: torch.Tensor  # of each row
    rows: torch.Tensor  # of each pair
    counts: torch.Tensor  # of each expert's rows


@triton.jit(do_not_specialize=["count"])
def sort_kernel(
    ids: tl.tensor, pairs: tl.tensor, rows: tl.tensor, counts: tl.tensor, count: tl.tensor, width: tl.constexpr
) -> None:
    expert, pair = tl.program_id(0), tl.arange(0, width)
    of_pair = tl.load(ids + pair, mask=pair < count, other=tl.num_programs(0))
    is_mine = of_pair == expert
    row = tl.sum((of_pair < expert).to(tl.int32)) + tl.cumsum(is_mine.to(tl.int32)) - 1
    tl.store(pairs + row, pair, mask=is_mine)
    tl.store(rows + pair, row, mask=is_mine)
    tl.store(counts + expert, tl.sum(is_mine.to(tl.int32)))


def sort(ids: torch.Tensor, experts: int) -> Sorted:
    count = ids.numel()
    result = Sorted(ids.new_empty(count), ids.new_empty(count), ids.new_empty(experts))
    width = max(triton.next_power_of_2(count), 512)
    sort_kernel[(experts,)](ids, *result, count, width, num_warps=min(width // 128, 16))
    return result


@triton.jit
def silu(sums: tl.tensor, alpha: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """In `sums`, gates and linear terms alternate."""
    gate, linear = sums.reshape(sums.shape[0], sums.shape[1] // 2, 2).split()
    return gate * tl.sigmoid(gate) * linear


@triton.jit
def swiglu(sums: tl.tensor, alpha: tl.tensor, limit: tl.tensor) -> tl.tensor:
    gate, linear = sums.reshape(sums.shape[0], sums.shape[1] // 2, 2).split()
    gate = tl.minimum(gate, limit)
    return gate * tl.sigmoid(alpha * gate) * (tl.clamp(linear, -limit, limit) + 1)


@triton.jit
def activation_kernel(
    sums: tl.tensor,
    bias: tl.tensor,
    experts: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    alpha: tl.tensor,
    limit: tl.tensor,
    is_swiglu: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    column = tl.program_id(1) * 512 + tl.arange(0, 512)[None, :]
    terms = tl.load(sums + row * 2 * width + column, mask=column < 2 * width).to(tl.float32)
    if bias is not None:
        terms += tl.load(bias + tl.load(experts + row) * 2 * width + column, mask=column < 2 * width)
    column = tl.program_id(1) * 256 + tl.arange(0, 256)[None, :]
    result = swiglu(terms, alpha, limit) if is_swiglu else silu(terms, alpha, limit)
    tl.store(out + row * width + column, result, mask=column < width)


@triton.jit
def combine_kernel(
    terms: tl.tensor,
    rows: tl.tensor,
    weights: tl.tensor,
    ids: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    topk: tl.constexpr,
) -> None:
    token, column = tl.program_id(0), tl.program_id(1) * 1024 + tl.arange(0, 1024)
    total = tl.zeros((1024,), tl.float32)
    for slot in tl.static_range(topk):
        pair = token * topk + slot
        term = tl.load(terms + tl.load(rows + pair) * width + column, mask=column < width).to(tl.float32)
        if bias is not None:
            term += tl.load(bias + tl.load(ids + pair) * width + column, mask=column < width)
        total += term * tl.load(weights + pair)
    tl.store(out + token * width + column, total, mask=column < width)


def combine(
    terms: torch.Tensor, rows: torch.Tensor, weights: torch.Tensor, ids: torch.Tensor, bias: torch.Tensor | None
) -> torch.Tensor:
    (tokens, topk), width = ids.shape, terms.shape[1]
    out = terms.new_empty((tokens, width))
    combine_kernel[(tokens, triton.cdiv(width, 1024))](terms, rows, weights, ids, bias, out, width, topk)
    return out
