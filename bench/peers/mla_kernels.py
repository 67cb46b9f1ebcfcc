"""MLA decode in plain Triton: one kernel over splits of a sequence's pages, and one that merges them."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

PAGE_SIZE = 64
SM_SCALE = 1 / 24

# Four bytes of codes to four even and four odd bf16 values. The bits of a code are moved to where they stand for its
# value over 2^126.
UNPACK = tl.constexpr("""{
    .reg .b32 low, high, size, sign, unit;
    mov.b32 unit, 0x7E807E80;
    prmt.b32 low, $4, 0, 0x4140;
    prmt.b32 high, $4, 0, 0x4342;
""" + "".join(f"""
    shl.b32 size, {pair}, {shift};
    shl.b32 sign, {pair}, {shift + 6};
    and.b32 size, size, 0x01C001C0;
    lop3.b32 size, size, sign, 0x80008000, 0xF8;
    mul.bf16x2 ${i}, size, unit;
""" for i, (pair, shift) in enumerate((("low", 6), ("high", 6), ("low", 2), ("high", 2)))) + "}")  # fmt: skip


@triton.jit
def load_mxfp4(
    codes: tl.tensor, scales: tl.tensor, row: tl.tensor, first: tl.constexpr, width: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The even and the odd elements in `width` bytes of each row."""
    keys: tl.constexpr = row.shape[0]
    packed = tl.load(codes + row * 288 + first + tl.arange(0, width)[None, :])
    scale = tl.load(scales + row * 18 + first // 16 + tl.arange(0, width // 16)[None, :])
    scale = (scale.to(tl.uint16) << 7).to(tl.bfloat16, bitcast=True)[:, :, None]
    even, odd = tl.inline_asm_elementwise(UNPACK, "=r,=r,=r,=r,r", [packed], (tl.bfloat16, tl.bfloat16), True, 4)
    even = (even.reshape(keys, width // 16, 16) * scale).reshape(keys, width)
    return even, (odd.reshape(keys, width // 16, 16) * scale).reshape(keys, width)


@triton.jit(do_not_specialize=["heads", "table_width", "split_tokens"])
def split_kernel(
    q: tl.tensor,
    cache: tl.tensor,
    scales: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    parts: tl.tensor,
    lse: tl.tensor,
    heads: tl.tensor,
    table_width: tl.tensor,
    split_tokens: tl.tensor,
    score_scale: tl.tensor,
    cache_scale: tl.tensor,
    rows: tl.constexpr,
    keys: tl.constexpr,
) -> None:
    """A block takes `rows` heads. A row of the cache comes in halves: even and odd in MXFP4, else front and back."""
    head = tl.program_id(0) * rows + tl.arange(0, rows)
    split, sequence = tl.program_id(1), tl.program_id(2)
    step: tl.constexpr = 1 if scales is None else 2
    value0, rope0 = tl.arange(0, 256)[None, :] * step, 512 + tl.arange(0, 32)[None, :] * step
    value1, rope1 = value0 + (256 if scales is None else 1), rope0 + (32 if scales is None else 1)
    query = q + (sequence * heads + head[:, None]) * 576
    q0, q1, q2, q3 = tl.load(query + value0), tl.load(query + value1), tl.load(query + rope0), tl.load(query + rope1)

    top, total = tl.full((rows,), -1e30, tl.float32), tl.zeros((rows,), tl.float32)
    out0, out1 = tl.zeros((rows, 256), tl.float32), tl.zeros((rows, 256), tl.float32)
    end = tl.minimum(tl.load(lengths + sequence), (split + 1) * split_tokens)
    for first in range(split * split_tokens, end, keys):
        page = tl.load(table + sequence * table_width + first // 64).to(tl.int64)
        row = (page * 64 + first % 64 + tl.arange(0, keys))[:, None]
        if scales is None:
            key = cache + row * 576
            k0, k1 = tl.load(key + value0).to(tl.bfloat16), tl.load(key + value1).to(tl.bfloat16)
            k2, k3 = tl.load(key + rope0).to(tl.bfloat16), tl.load(key + rope1).to(tl.bfloat16)
        else:
            k0, k1 = load_mxfp4(cache, scales, row, 0, 256)
            k2, k3 = load_mxfp4(cache, scales, row, 256, 32)
        scores = tl.dot(q3, k3.T, tl.dot(q2, k2.T, tl.dot(q1, k1.T, tl.dot(q0, k0.T)))) * score_scale
        scores = tl.where(first + tl.arange(0, keys)[None, :] < end, scores, -1e30)
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, kept = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        top, total = new_top, total * kept + tl.sum(weights, 1)
        out0 = tl.dot(weights.to(tl.bfloat16), k0, out0 * kept[:, None])
        out1 = tl.dot(weights.to(tl.bfloat16), k1, out1 * kept[:, None])

    part = (sequence * heads + head) * tl.num_programs(1) + split
    factor = (cache_scale / tl.maximum(total, 1))[:, None]  # the total is at least 1, or 0 in an empty split
    tl.store(parts + part[:, None] * 512 + value0, out0 * factor)
    tl.store(parts + part[:, None] * 512 + value1, out1 * factor)
    tl.store(lse + part, top + tl.log2(total))


@triton.jit
def merge_kernel(parts: tl.tensor, lse: tl.tensor, out: tl.tensor, splits: tl.constexpr) -> None:
    part = tl.program_id(0) * splits + tl.arange(0, splits)
    column = tl.program_id(1) * 256 + tl.arange(0, 256)
    logs, values = tl.load(lse + part), tl.load(parts + part[:, None] * 512 + column[None, :])
    weights = tl.exp2(logs - tl.max(logs))
    tl.store(out + tl.program_id(0) * 512 + column, tl.sum(values * weights[:, None], 0) / tl.sum(weights))


class Tiling(NamedTuple):
    rows: int
    keys: int
    warps: int
    stages: int
    splits: int


def tilings(batch: int, heads: int, pages: int, is_ragged: bool) -> list[Tiling]:
    """Splits are a power of two that gives about one or two blocks an SM; more where many of them are empty."""
    tiles = [(64, 32, 8, 3)] if heads % 64 == 0 else [(16, 32, 4, 3), (16, 32, 4, 4), (16, 64, 4, 2), (16, 64, 8, 3)]
    found = set()
    for rows, keys, warps, stages in tiles:
        for blocks in (512, 1024) if is_ragged else (128, 256):
            splits = min(max(blocks * rows // (batch * heads), 1), pages * PAGE_SIZE // keys)
            found.add(Tiling(rows, keys, warps, stages, triton.next_power_of_2(splits)))
    return sorted(found)


def triton_mla(
    q: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    cache: torch.Tensor,
    scales: torch.Tensor | None = None,
    *,
    cache_scale: float,
    tiling: Tiling,
) -> torch.Tensor:
    batch, heads, _ = q.shape
    rows, keys, warps, stages, splits = tiling
    out = q.new_empty((batch, heads, 512))
    parts = out if splits == 1 else q.new_empty((batch, heads, splits, 512))
    lse = q.new_empty((batch, heads, splits), dtype=torch.float32)
    sizes = (heads, table.shape[1], triton.cdiv(table.shape[1] * PAGE_SIZE, splits * keys) * keys)
    factors = (SM_SCALE * cache_scale * 1.4426950409, cache_scale)
    split_kernel[(heads // rows, splits, batch)](
        q, cache, scales, table, lengths, parts, lse, *sizes, *factors, rows, keys, num_warps=warps, num_stages=stages
    )
    if splits > 1:
        merge_kernel[(batch * heads, 2)](parts, lse, out, splits)
    return out
