"""MXFP4 in torch and in Triton, for finite inputs, plain layouts and the scale rule `even`."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl


def quantize(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """[M, K] to packed codes [M, K/2] and scale bytes [M, K/32]."""
    blocks = x.float().reshape(x.shape[0], -1, 32)
    scale = (((blocks.abs().amax(-1, keepdim=True).view(torch.int32) + 0x200000) >> 23) - 2).clamp(1, 253)
    size = (blocks.abs() * ((254 - scale) << 23).view(torch.float32)).clamp(max=6.0)
    binade = (size.view(torch.int32) >> 23).clamp(min=127)
    steps = (size + ((binade + 22) << 23).view(torch.float32)).view(torch.int32) & 7
    codes = ((steps + 2 * (binade - 127)) | ((blocks.view(torch.int32) >> 28) & 8)).reshape(x.shape[0], -1, 2)
    return (codes[..., 0] | (codes[..., 1] << 4)).to(torch.uint8), scale.squeeze(-1).to(torch.uint8)


def dequantize(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """To bf16. A code's bits, set at the bottom of a bf16's exponent and the top of its fraction, are it over 2^126."""
    nibbles = torch.stack((codes & 15, codes >> 4), -1).to(torch.int16).reshape(*scales.shape, 32)
    values = (((nibbles & 7) << 6) | ((nibbles & 8) << 12)).view(torch.bfloat16) * 2.0**126
    return (values * (scales.to(torch.int16) << 7).view(torch.bfloat16)[..., None]).flatten(-2)


def rounded(x: torch.Tensor) -> torch.Tensor:
    return dequantize(*quantize(x))


@triton.jit
def round_blocks(x: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """f32 [blocks, 32] to codes, scale bytes, and the values that those stand for."""
    bits = x.to(tl.int32, bitcast=True)
    scale = tl.maximum(((tl.max(bits & 0x7FFFFFFF, 1, keep_dims=True) + 0x200000) >> 23) - 2, 1)
    size = tl.minimum(tl.abs(x) * ((254 - scale) << 23).to(tl.float32, bitcast=True), 6.0)
    binade = tl.maximum(size.to(tl.int32, bitcast=True) >> 23, 127)
    magic = ((binade + 22) << 23).to(tl.float32, bitcast=True)
    on_grid = size + magic
    codes = ((on_grid.to(tl.int32, bitcast=True) & 7) + 2 * (binade - 127)) | ((bits >> 28) & 8)
    values = (on_grid - magic) * (scale << 23).to(tl.float32, bitcast=True)
    return codes, scale, tl.where(bits < 0, -values, values)


@triton.jit
def quantize_kernel(
    x: tl.tensor, out: tl.tensor, scales: tl.tensor, count: tl.tensor, blocks: tl.constexpr, is_even: tl.constexpr
) -> None:
    """Of `count` blocks. Without `scales`, `out` gets the rounded values instead of the codes."""
    block = tl.program_id(0).to(tl.int64) * blocks + tl.arange(0, blocks)[:, None]
    inside = tl.full((blocks, 1), True, tl.int1) if is_even else block < count
    at = block * 32 + tl.arange(0, 32)[None, :]
    codes, scale, values = round_blocks(tl.load(x + at, mask=inside).to(tl.float32))
    if scales is None:
        tl.store(out + at, values.to(tl.bfloat16), mask=inside)
    else:
        words = tl.sum(codes.reshape(blocks, 4, 8) << (4 * tl.arange(0, 8))[None, None, :], 2)
        tl.store(out.to(tl.pointer_type(tl.int32)) + block * 4 + tl.arange(0, 4)[None, :], words, mask=inside)
        tl.store(scales + block, scale.to(tl.uint8), mask=inside)


def triton_quantize(x: torch.Tensor, blocks: int = 128, warps: int = 4) -> tuple[torch.Tensor, torch.Tensor]:
    codes = x.new_empty((*x.shape[:-1], x.shape[-1] // 2), dtype=torch.uint8)
    scales = x.new_empty((*x.shape[:-1], x.shape[-1] // 32), dtype=torch.uint8)
    count = scales.numel()
    quantize_kernel[(triton.cdiv(count, blocks),)](
        x, codes, scales, count, blocks, count % blocks == 0, num_warps=warps
    )
    return codes, scales


def round_trip(x: torch.Tensor) -> torch.Tensor:
    """bf16 to MXFP4 and back: what a weight-only kernel needs in front of it to compute the task."""
    values = torch.empty_like(x)
    count = x.numel() // 32
    blocks = 32 if count < 1 << 16 else 128
    quantize_kernel[(triton.cdiv(count, blocks),)](x, values, None, count, blocks, count % blocks == 0)
    return values


class Mxfp4(NamedTuple):
    codes: torch.Tensor
    scales: torch.Tensor
    values: torch.Tensor


def normal(shape: tuple[int, ...], device: str, deviation: float = 1) -> torch.Tensor:
    return torch.empty(shape, device=device, dtype=torch.bfloat16).normal_(0, deviation)


def normal_mxfp4(shape: tuple[int, ...], device: str, deviation: float = 1) -> Mxfp4:
    codes, scales = triton_quantize(normal(shape, device, deviation))
    return Mxfp4(codes, scales, dequantize(codes, scales))
