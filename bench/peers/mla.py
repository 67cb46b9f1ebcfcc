"""The peers of `mla`: plain Triton on each cache format, and FlashMLA on bf16 and fp8.

They all read pages of 64 tokens. A case with smaller pages in order has the same bytes in the same places.
"""

import functools
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import triton

from . import mla_kernels, mxfp4
from .mla_kernels import PAGE_SIZE, SM_SCALE
from .report import Case, NoPeers, Row
from .timing import FP8_TOLERANCE, Peer, describe, listed

try:
    import flash_mla

    HAS_FLASH_MLA = True
except ImportError:
    HAS_FLASH_MLA = False
HAS_FLASH_MLA_FP8 = HAS_FLASH_MLA and hasattr(flash_mla, "flash_mla_with_kvcache_fp8")  # vLLM's fork

FP8_SCALE = 1 / 64  # puts the largest e4m3 value at 7 deviations
FLOPS_PER_KEY_AND_HEAD = 2 * (576 + 512)


class Batch(NamedTuple):
    q: torch.Tensor  # [batch, heads, 576]
    table: torch.Tensor  # [batch, most pages]
    lengths: torch.Tensor


def ragged_lengths(batch: int, most: int, total: int) -> list[int]:
    """Drawn evenly up to `most` as ulpgate draws them, then moved until they sum to `total`."""
    if not batch <= total <= batch * most:
        raise NoPeers(f"{batch} sequences cannot have the row's {total} keys")
    lengths = [most, *random.Random(0).choices(range(1, most + 1), k=batch - 1)]
    while missing := total - sum(lengths):
        for i in reversed(range(batch)):
            share = -(-missing // (i + 1)) if missing > 0 else missing // (i + 1)  # away from 0, so that it ends
            moved = min(max(lengths[i] + share, 1), most)
            missing -= moved - lengths[i]
            lengths[i] = moved
    return lengths


def page_table(lengths: list[int], is_shuffled: bool) -> torch.Tensor:
    counts = [triton.cdiv(length, PAGE_SIZE) for length in lengths]
    pages = torch.randperm(sum(counts)) if is_shuffled else torch.arange(sum(counts))
    return torch.nn.utils.rnn.pad_sequence(pages.int().split(counts), batch_first=True)


def attention(batch: Batch, cache: torch.Tensor, cache_scale: float) -> torch.Tensor:
    outputs = []
    for query, pages, length in zip(batch.q, batch.table, batch.lengths.tolist(), strict=True):
        keys = cache.view(torch.uint8)[pages].view(cache.dtype).flatten(0, 1)[:length].float() * cache_scale
        outputs.append(torch.softmax(query.float() @ keys.T * SM_SCALE, -1) @ keys[:, :512])
    return torch.stack(outputs)


def flash_bf16(batch: Batch, cache: torch.Tensor, plan: Any) -> tuple[torch.Tensor, Any]:
    plan = plan or flash_mla.get_mla_metadata(batch.lengths, batch.q.shape[1], 1)
    inputs = (batch.q[:, None], cache[:, :, None], batch.table, batch.lengths)
    return flash_mla.flash_mla_with_kvcache(*inputs, 512, *plan, SM_SCALE)[0], plan


def flash_fp8(batch: Batch, cache: torch.Tensor, plan: Any, scales: torch.Tensor) -> tuple[torch.Tensor, Any]:
    plan = plan or flash_mla.dense_fp8.get_mla_decoding_metadata_dense_fp8(batch.lengths, batch.q.shape[1], 1)
    inputs = (batch.q[:, None].to(cache.dtype), cache[:, :, None], batch.table, batch.lengths)
    out, _ = flash_mla.flash_mla_with_kvcache_fp8(
        *inputs, 512, *plan, SM_SCALE, descale_q=scales[:1], descale_k=scales[1:]
    )
    return out, plan


def flash_peers(batch: Batch, cache: torch.Tensor, expected: Callable[[], torch.Tensor], omits: str) -> Iterator[Peer]:
    """With its plan made in each call, and made once as a server makes it for all layers. On fp8 it rounds q to fp8."""
    decode: Callable[..., tuple[torch.Tensor, Any]]
    if cache.dtype == torch.bfloat16:
        name, decode, peer = "FlashMLA", flash_bf16, functools.partial(Peer, expected=expected)
    else:
        scales = torch.tensor([1, FP8_SCALE], device=cache.device)
        name, decode = "FlashMLA fp8", functools.partial(flash_fp8, scales=scales)
        peer = functools.partial(Peer, expected=expected, tolerance=FP8_TOLERANCE)

    def call(plan: Any, cache: torch.Tensor, *tables: torch.Tensor) -> torch.Tensor:
        return decode(Batch(*tables), cache, plan)[0]

    if not omits:
        yield peer(name, functools.partial(call, None), [cache, *batch])
    yield peer(
        f"{name}, planned",
        functools.partial(call, decode(batch, cache, None)[1]),
        [cache, batch.q.to(cache.dtype), batch.table, batch.lengths],
        omits=listed(omits, "" if cache.dtype == torch.bfloat16 else "rounding q", "planning"),
    )


def make_batch(case: Case, row: Row, device: str) -> tuple[Batch, int]:
    """And the number of pages. A ragged batch has as many keys as ours had, which the row's flops tell."""
    sequences, heads, most = case.size("batch"), case.size("heads"), case.size("kv_len")
    is_shuffled = "order" in case.params
    if heads % 16 != 0 or (is_shuffled and case.size("page_size") != PAGE_SIZE):
        raise NoPeers(f"the peers need a multiple of 16 heads, and pages of {PAGE_SIZE} or pages in order")
    lengths = [most] * sequences
    if "lengths" in case.params:
        lengths = ragged_lengths(sequences, most, round(row.flops / heads / FLOPS_PER_KEY_AND_HEAD))
    table = page_table(lengths, is_shuffled)
    q = mxfp4.normal((sequences, heads, 576), device)
    return Batch(q, table.to(device), torch.tensor(lengths, dtype=torch.int32).to(device)), int(table.max()) + 1


def peers(case: Case, row: Row, device: str) -> Iterator[Peer]:
    sizes = ("batch", "heads", "kv_len", "page_size")
    case.require_only(*sizes, q_len=("1",), kv_dtype=("e4m3fn", "mxfp4"), lengths=("ragged",), order=("shuffled",))
    batch, pages = make_batch(case, row, device)
    shape, kv_dtype = (pages, PAGE_SIZE, 576), case.params.get("kv_dtype", "bf16")
    cache_scale = FP8_SCALE if kv_dtype == "e4m3fn" else 1.0
    if kv_dtype == "mxfp4":
        *stored, values = mxfp4.normal_mxfp4(shape, device)
    else:
        values = mxfp4.normal(shape, device, 1 / cache_scale)
        values = values if kv_dtype == "bf16" else values.clamp_(-448, 448).to(torch.float8_e4m3fn)
        stored = [values]
    expected = functools.cache(functools.partial(attention, batch, values, cache_scale))

    sequences, heads, _ = batch.q.shape
    for tiling in mla_kernels.tilings(sequences, heads, batch.table.shape[1], "lengths" in case.params):
        call = functools.partial(mla_kernels.triton_mla, cache_scale=cache_scale, tiling=tiling)
        yield Peer("Triton", call, [*batch, *stored], expected, describe(tiling._asdict()))

    if device != "cuda" or not (HAS_FLASH_MLA if kv_dtype == "bf16" else HAS_FLASH_MLA_FP8):
        return
    if kv_dtype == "mxfp4":
        yield from flash_peers(batch, (values / FP8_SCALE).to(torch.float8_e4m3fn), expected, "widening the cache")
    else:
        yield from flash_peers(batch, values, expected, "")
