"""The peer of `quant`: plain Triton."""

import functools
from collections.abc import Iterator

from . import mxfp4
from .report import Case, NoPeers, Row
from .timing import Peer


def peers(case: Case, _row: Row, device: str) -> Iterator[Peer]:
    case.require_only("m", "k")
    if case.size("k") % 32 != 0:
        raise NoPeers("k is not a multiple of 32")
    x = mxfp4.normal((case.size("m"), case.size("k")), device)
    expected = functools.cache(functools.partial(mxfp4.rounded, x))
    for blocks, warps in ((32, 4), (64, 4), (128, 4), (256, 8)):
        yield Peer(
            "Triton",
            functools.partial(mxfp4.triton_quantize, blocks=blocks, warps=warps),
            [x],
            expected,
            config=f"blocks={blocks} warps={warps}",
            tolerance=0,
            values=lambda result: mxfp4.dequantize(*result).float(),
        )
