"""The peers of `gemm`: plain Triton and `matmul_ogs` on MXFP4 weights, and cuBLAS on widened ones."""

import functools
from collections.abc import Callable, Iterator

import torch
import triton

from . import gemm_kernels, mxfp4, ogs
from .report import Case, Row
from .timing import Peer, describe

Product = Callable[..., torch.Tensor]
ENOUGH_BLOCKS = 64  # to keep an H100 busy


def after_quantizing(product: Product) -> Product:
    return lambda a, *weights: product(mxfp4.round_trip(a), *weights)


def ogs_tilings(m: int, n: int) -> list[tuple[int, dict[str, int]]]:
    """Warps and tiles. The library takes the tallest tile that M fills, which leaves most SMs idle at a small M."""
    heights = [height for height in (16, 32, 64, 128) if height < max(2 * m, 32)]
    busy = [height for height in heights if triton.cdiv(m, height) * triton.cdiv(n, 128) >= ENOUGH_BLOCKS]
    height = max(busy, default=16)
    tilings = [(4, {"block_m": height})]
    if height <= 32:
        tilings.append((4, {"block_m": height, "block_k": 256}))
    if height > 16:
        tilings += [(4, {"block_m": height // 2}), (8, {"block_m": height})]
    return tilings


def peers(case: Case, _row: Row, device: str) -> Iterator[Peer]:
    case.require_only("m", "n", "k", variant=("a16wfp4", "a16w4"))
    m, n, k = (case.size(key) for key in "mnk")
    quantizes = case.params.get("variant") != "a16w4"
    a = mxfp4.normal((m, k), device)
    b = mxfp4.normal_mxfp4((n, k), device)
    a_values = mxfp4.round_trip(a) if quantizes else a

    @functools.cache
    def expected() -> torch.Tensor:
        return (mxfp4.rounded(a) if quantizes else a).float() @ b.values.float().T

    def weight_only(name: str, product: Product, weights: list[torch.Tensor], config: str, omits: str = "") -> Peer:
        if quantizes:
            name, product = f"quantize + {name}", after_quantizing(product)
        return Peer(name, product, [a, *weights], expected, config, omits)

    for tiling in gemm_kernels.tilings(m, k):
        product = functools.partial(gemm_kernels.triton_gemm, tiling=tiling)
        config = describe(tiling._asdict())
        fuses = quantizes and m <= 32
        if fuses:
            yield Peer("Triton", functools.partial(product, quantizes=True), [a, b.codes, b.scales], expected, config)
        if not fuses or k > 512:
            yield weight_only("Triton", functools.partial(product, quantizes=False), [b.codes, b.scales], config)

    if ogs.IS_INSTALLED:
        repacked = functools.cache(lambda warps: ogs.Weights(mxfp4.Mxfp4(*(part[None] for part in b)), warps))
        for warps, tiles in ogs_tilings(m, n):
            product = functools.partial(repacked(warps).multiply, tiling=tiles)
            yield weight_only("matmul_ogs", product, repacked(warps).data, describe({"warps": warps, **tiles}))

    yield weight_only("cuBLAS bf16", lambda a, b: a @ b.T, [b.values], "", omits="widening the weights")
    if quantizes and n % 16 == 0:
        one = torch.ones((), device=device)
        yield Peer(
            "cuBLASLt fp8",
            lambda a, b: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16),
            [values.to(torch.float8_e4m3fn) for values in (a_values, b.values)],
            expected,
            omits="widening the weights or quantizing A",
        )
