#!POPCORN leaderboard amd-mxfp4-mm
"""A GPU MODE submission in Triton: it quantizes A, and multiplies with tl.dot_scaled.

ulpgate fuzz --device sim --kernel examples/python/submission.py:custom_kernel
"""

import torch
import triton
import triton.language as tl
from task import input_t, output_t

BLOCK_M, BLOCK_N, BLOCK_K = 32, 64, 128


@triton.jit(do_not_specialize=["blocks"])
def quantize(
    x_ptr: tl.tensor, codes_ptr: tl.tensor, scales_ptr: tl.tensor, blocks: tl.tensor, BLOCKS: tl.constexpr
) -> None:
    block = tl.program_id(0) * BLOCKS + tl.arange(0, BLOCKS)
    is_inside = (block < blocks)[:, None]
    x = tl.load(x_ptr + block[:, None] * 32 + tl.arange(0, 32)[None, :], is_inside, 0).to(tl.float32)
    # The rule `even`: the largest magnitude rounds to one mantissa bit, and the largest code is 2^2 times that.
    largest = tl.max(tl.abs(x), axis=1).to(tl.int32, bitcast=True)
    scale = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)
    size = tl.abs(x) * ((254 - scale) << 23).to(tl.float32, bitcast=True)[:, None]
    # A tie goes to the even code.
    code = (size > 0.25).to(tl.int32) + (size >= 0.75) + (size > 1.25) + (size >= 1.75) + (size > 2.5) + (size >= 3.5)
    low, high = tl.split(tl.reshape(code + (size > 5) + 8 * (x < 0), (BLOCKS, 16, 2)))
    tl.store(codes_ptr + block[:, None] * 16 + tl.arange(0, 16)[None, :], (low | high << 4).to(tl.uint8), is_inside)
    tl.store(scales_ptr + block, scale.to(tl.uint8), block < blocks)


@triton.jit(do_not_specialize=["m", "group_stride"])
def multiply(
    a_ptr: tl.tensor,
    a_scale_ptr: tl.tensor,
    b_ptr: tl.tensor,
    b_scale_ptr: tl.tensor,
    c_ptr: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    group_stride: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    shuffled_rows = (columns // 32 * group_stride + columns % 16 * 4 + columns % 32 // 16)[:, None]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for first in range(0, k, BLOCK_K):
        pairs = first // 2 + tl.arange(0, BLOCK_K // 2)
        blocks = (first // 32 + tl.arange(0, BLOCK_K // 32))[None, :]
        a = tl.load(a_ptr + rows * (k // 2) + pairs[None, :], (rows < m) & (pairs[None, :] < k // 2), 0)
        b = tl.load(b_ptr + columns[None, :] * (k // 2) + pairs[:, None], pairs[:, None] < k // 2, 0)
        a_scale = tl.load(a_scale_ptr + rows * (k // 32) + blocks, (rows < m) & (blocks < k // 32), 127)
        shuffled = shuffled_rows + blocks // 8 * 256 + blocks % 4 * 64 + blocks % 8 // 4 * 2
        b_scale = tl.load(b_scale_ptr + shuffled, blocks < k // 32, 127)
        sums = tl.dot_scaled(a, a_scale, "e2m1", b, b_scale, "e2m1", sums)
    tl.store(c_ptr + rows * n + columns[None, :], sums.to(tl.bfloat16), rows < m)


def custom_kernel(data: input_t) -> output_t:
    a, _, b, _, b_scale = data
    (m, k), n = a.shape, b.shape[0]
    codes = torch.empty((m, k // 2), dtype=torch.uint8, device="cuda")
    scales = torch.empty((m, k // 32), dtype=torch.uint8, device="cuda")
    c = torch.empty((m, n), dtype=torch.bfloat16, device="cuda")
    quantize[(triton.cdiv(scales.numel(), 32),)](a, codes, scales, scales.numel(), 32)
    group_stride = 32 * b_scale.shape[1]  # the bytes of 32 rows of scales, padding included
    weights = b.view(torch.uint8), b_scale.view(torch.uint8)
    multiply[(triton.cdiv(m, BLOCK_M), n // BLOCK_N)](
        codes, scales, *weights, c, m, n, k, group_stride, BLOCK_M, BLOCK_N, BLOCK_K
    )
    return c
