"""Plain torch and Triton kernels for MXFP4, as a careful user would write them. peers.py times them.

They take finite inputs, plain layouts and the scale rule `even`.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl


def quantize(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """bf16 [M, K] to packed codes [M, K/2] and scale bytes [M, K/32]."""
    blocks = x.float().reshape(x.shape[0], -1, 32)
    scale = (((blocks.abs().amax(-1, keepdim=True).view(torch.int32) + 0x200000) >> 23) - 2).clamp(1, 253)
    size = (blocks.abs() * ((254 - scale) << 23).view(torch.float32)).clamp(max=6.0)
    binade = (size.view(torch.int32) >> 23).clamp(min=127)
    steps = (size + ((binade + 22) << 23).view(torch.float32)).view(torch.int32) & 7
    codes = ((steps + 2 * (binade - 127)) | ((blocks.view(torch.int32) >> 28) & 8)).reshape(x.shape[0], -1, 2)
    return (codes[..., 0] | (codes[..., 1] << 4)).to(torch.uint8), scale.squeeze(-1).to(torch.uint8)


def dequantize(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    sizes = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    table = torch.tensor(sizes + [-size for size in sizes], device=codes.device, dtype=torch.bfloat16)
    values = table[torch.stack((codes & 15, codes >> 4), -1).int()].reshape(*scales.shape, 32)
    return (values * (scales.to(torch.int16) << 7).view(torch.bfloat16)[..., None]).flatten(-2)


@triton.jit
def round_blocks(x: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """f32 [blocks, 32] to codes, scale bytes, and the values that those stand for."""
    bits = x.to(tl.int32, bitcast=True)
    scale = tl.maximum(((tl.max(bits & 0x7FFFFFFF, 1, keep_dims=True) + 0x200000) >> 23) - 2, 1)
    size = tl.minimum(tl.abs(x) * ((254 - scale) << 23).to(tl.float32, bitcast=True), 6.0)
    binade = tl.maximum(size.to(tl.int32, bitcast=True) >> 23, 127)
    magic = ((binade + 22) << 23).to(tl.float32, bitcast=True)
    rounded = size + magic
    codes = ((rounded.to(tl.int32, bitcast=True) & 7) + 2 * (binade - 127)) | ((bits >> 28) & 8)
    values = (rounded - magic) * (scale << 23).to(tl.float32, bitcast=True)
    return codes, scale, tl.where(bits < 0, -values, values)


@triton.jit
def quantize_kernel(
    x: tl.tensor, out: tl.tensor, scales: tl.tensor, blocks: tl.constexpr, as_values: tl.constexpr
) -> None:
    block = tl.program_id(0) * blocks + tl.arange(0, blocks)[:, None]
    at = block * 32 + tl.arange(0, 32)[None, :]
    codes, scale, values = round_blocks(tl.load(x + at).to(tl.float32))
    if as_values:
        tl.store(out + at, values.to(tl.bfloat16))
    else:
        words = tl.sum(codes.reshape(blocks, 4, 8) << (4 * tl.arange(0, 8))[None, None, :], 2)
        tl.store(out.to(tl.pointer_type(tl.int32)) + block * 4 + tl.arange(0, 4)[None, :], words)
        tl.store(scales + block, scale.to(tl.uint8))


def triton_quantize(x: torch.Tensor, blocks: int, warps: int) -> tuple[torch.Tensor, torch.Tensor]:
    codes = x.new_empty((x.shape[0], x.shape[1] // 2), dtype=torch.uint8)
    scales = x.new_empty((x.shape[0], x.shape[1] // 32), dtype=torch.uint8)
    quantize_kernel[(x.numel() // 32 // blocks,)](x, codes, scales, blocks, False, num_warps=warps)
    return codes, scales


def round_trip(x: torch.Tensor) -> torch.Tensor:
    """bf16 to MXFP4 and back: what a weight-only kernel needs in front of it to compute the task."""
    values = torch.empty_like(x)
    quantize_kernel[(x.numel() // 1024,)](x, values, values, 32, True)
    return values


@triton.jit
def gemm_kernel(
    a: tl.tensor,
    b: tl.tensor,
    b_scale: tl.tensor,
    c: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
    k: tl.constexpr,
    tokens: tl.constexpr,
    rows: tl.constexpr,
    depth: tl.constexpr,
    splits: tl.constexpr,
    fused: tl.constexpr,
) -> None:
    """Weights are on the left of the product, so that a small M is the narrow side."""
    token = tl.program_id(0) * tokens + tl.arange(0, tokens)
    row = tl.program_id(1) * rows + tl.arange(0, rows)
    sums = tl.zeros((rows, tokens), tl.float32)
    for i in range(k // splits // depth):
        step = tl.program_id(2) * (k // splits // depth) + i
        codes = tl.load(b + (row % n)[:, None] * (k // 2) + step * (depth // 2) + tl.arange(0, depth // 2)[None, :])
        scales = tl.load(
            b_scale + (row % n)[:, None] * (k // 32) + step * (depth // 32) + tl.arange(0, depth // 32)[None, :]
        )
        x = tl.load(a + (token % m)[:, None] * k + step * depth + tl.arange(0, depth)[None, :])
        if fused:
            _codes, _scales, values = round_blocks(x.to(tl.float32).reshape(tokens * depth // 32, 32))
            x = values.reshape(tokens, depth).to(tl.bfloat16)
        sums = tl.dot_scaled(codes, scales, "e2m1", x.T, None, "bf16", sums, fast_math=True)
    inside = (token[None, :] < m) & (row[:, None] < n)
    tl.store(c + (tl.program_id(2) * m + token[None, :]) * n + row[:, None], sums, mask=inside)


@triton.jit
def sum_kernel(parts: tl.tensor, c: tl.tensor, count: tl.constexpr, splits: tl.constexpr) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    total = tl.zeros((512,), tl.float32)
    for split in tl.static_range(splits):
        total += tl.load(parts + split * count + at, mask=at < count)
    tl.store(c + at, total, mask=at < count)


class Tiling(NamedTuple):
    tokens: int
    rows: int
    depth: int
    splits: int = 1
    warps: int = 4


def gemm_tilings(m: int, k: int) -> list[Tiling]:
    if k <= 512:
        tilings = [Tiling(tokens, rows, depth) for tokens in (8, 16) for rows in (32, 64) for depth in (256, 512)]
    elif m <= 16:
        tilings = [
            Tiling(16, rows, *split) for rows in (64, 128) for split in ((128, 8), (128, 14), (256, 7), (256, 14))
        ]
    else:
        tilings = [Tiling(tokens, 64, 128, splits) for tokens in (32, 64) for splits in (1, 2, 4)]
        tilings += [Tiling(64, 128, 128, splits, 8) for splits in (1, 2)]
    return [tiling for tiling in tilings if k % (tiling.depth * tiling.splits) == 0]


def triton_gemm(a: torch.Tensor, b: torch.Tensor, b_scale: torch.Tensor, tiling: Tiling, fused: bool) -> torch.Tensor:
    """A is quantized inside the kernel if `fused`, else by a kernel in front."""
    (m, k), n = a.shape, b.shape[0]
    tokens, rows, depth, splits, warps = tiling
    c = a.new_empty((m, n))
    parts = c if splits == 1 else a.new_empty((splits, m, n), dtype=torch.float32)
    launch = gemm_kernel[(triton.cdiv(m, tokens), triton.cdiv(n, rows), splits)]
    x = a if fused else round_trip(a)
    launch(x, b, b_scale, parts, m, n, k, tokens, rows, depth, splits, fused, num_warps=warps, num_stages=4)
    if splits > 1:
        sum_kernel[(triton.cdiv(m * n, 512),)](parts, c, m * n, splits)
    return c
