"""A GEMM on MXFP4 weights in plain Triton, as a careful user would write it."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from .mxfp4 import round_blocks


@triton.jit
def load_step(
    matrix: tl.tensor, row: tl.tensor, length: tl.constexpr, step: tl.tensor, width: tl.constexpr, is_even: tl.constexpr
) -> tl.tensor:
    column = step * width + tl.arange(0, width)[None, :]
    at = matrix + row[:, None] * length + column
    return tl.load(at) if is_even else tl.load(at, mask=column < length, other=0)


@triton.jit(do_not_specialize=["m"])
def gemm_kernel(
    a: tl.tensor,
    b: tl.tensor,
    b_scale: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.constexpr,
    tokens: tl.constexpr,
    rows: tl.constexpr,
    depth: tl.constexpr,
    steps: tl.constexpr,
    quantizes: tl.constexpr,
) -> None:
    """Weights are on the left of the product, so that a small M is the narrow side. A split of K has `steps` steps."""
    token = tl.program_id(0) * tokens + tl.arange(0, tokens)
    row = tl.program_id(1) * rows + tl.arange(0, rows)
    a_row, b_row = tl.minimum(token, m - 1), tl.minimum(row, n - 1)
    is_even: tl.constexpr = k % (steps * depth) == 0
    sums = tl.zeros((rows, tokens), tl.float32)
    for i in range(steps):
        step = tl.program_id(2) * steps + i
        codes = load_step(b, b_row, k // 2, step, depth // 2, is_even)
        scales = load_step(b_scale, b_row, k // 32, step, depth // 32, is_even)
        x = load_step(a, a_row, k, step, depth, is_even)
        if quantizes:
            _codes, _scales, values = round_blocks(x.to(tl.float32).reshape(tokens * depth // 32, 32))
            x = values.reshape(tokens, depth).to(tl.bfloat16)
        sums = tl.dot_scaled(codes, scales, "e2m1", x.T, None, "bf16", sums, fast_math=True)
    inside = (token[None, :] < m) & (row[:, None] < n)
    tl.store(c + (tl.program_id(2) * m + token[None, :]) * n + row[:, None], sums, mask=inside)


@triton.jit
def sum_kernel(parts: tl.tensor, c: tl.tensor, count: tl.tensor, splits: tl.constexpr) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    total = tl.zeros((512,), tl.float32)
    for split in tl.static_range(splits):
        total += tl.load(parts + split * count + at, mask=at < count)
    tl.store(c + at, total, mask=at < count)


class Tiling(NamedTuple):
    tokens: int
    rows: int
    depth: int
    steps: int
    warps: int = 4


def tilings(m: int, k: int) -> list[Tiling]:
    if m > 32:
        return [Tiling(64, 128, 128, triton.cdiv(k, 128), 8)]
    if k <= 512:
        return [Tiling(tokens, rows, triton.next_power_of_2(k), 1) for tokens, rows in ((8, 64), (16, 32))]
    if m > 16:
        return [Tiling(32, 32, 128, 8)]
    return [Tiling(8, 64, 256, 2), Tiling(8, 64, 128, 8), Tiling(8, 128, 128, 4) if m <= 8 else Tiling(16, 32, 128, 8)]


def triton_gemm(
    a: torch.Tensor, b: torch.Tensor, b_scale: torch.Tensor, tiling: Tiling, quantizes: bool
) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[0]
    tokens, rows, depth, steps, warps = tiling
    splits = triton.cdiv(k, depth * steps)
    c = a.new_empty((m, n))
    parts = c if splits == 1 else a.new_empty((splits, m, n), dtype=torch.float32)
    launch = gemm_kernel[(triton.cdiv(m, tokens), triton.cdiv(n, rows), splits)]
    launch(a, b, b_scale, parts, m, n, k, tokens, rows, depth, steps, quantizes, num_warps=warps, num_stages=4)
    if splits > 1:
        sum_kernel[(triton.cdiv(m * n, 512),)](parts, c, m * n, splits)
    return c
