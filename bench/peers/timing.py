"""What a peer is, and its time by the method of docs/performance.md."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl

COLD_BYTES = 256 << 20
MOST_COPIES = 1024
LEAST_CALLS = 8
REPLAYS = 7

# Relative errors. Rounding to bf16 gives 0.002, and to fp8 0.03 to 0.05. A missing quantization to MXFP4 gives 0.11.
BF16_TOLERANCE = 0.01
FP8_TOLERANCE = 0.07


@dataclass(frozen=True)
class Peer:
    """`call(*inputs)` gives a tensor, or a tuple of them, that `values` turns into something close to `expected()`."""

    name: str
    call: Callable[..., Any]
    inputs: Sequence[torch.Tensor]
    expected: Callable[[], torch.Tensor]
    config: str = ""
    omits: str = ""  # empty if it does the whole task
    tolerance: float = BF16_TOLERANCE
    values: Callable[[Any], torch.Tensor] = torch.Tensor.float
    share_read: float = 1  # of the inputs' bytes, by one call

    def error_of(self, result: Any) -> float:
        expected = self.expected().float()
        return float((self.values(result).reshape(expected.shape) - expected).norm() / expected.norm())


def describe(config: Mapping[str, int]) -> str:
    return " ".join(f"{key}={value}" for key, value in config.items())


def listed(*parts: str) -> str:
    """For `omits`. Empty parts are left out."""
    *others, last = filter(None, parts)
    return f"{', '.join(others)} or {last}" if others else last


def copy_count(bytes_read: float) -> int:
    return min(max(2, math.ceil(COLD_BYTES / bytes_read)), MOST_COPIES)


class Timer:
    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()

    def time(self, peer: Peer) -> tuple[float, Any]:
        """The microseconds of a call, and the result of the last one."""
        copies = copy_count(peer.share_read * sum(tensor.nbytes for tensor in peer.inputs))
        sets = [peer.inputs] + [[tensor.clone() for tensor in peer.inputs] for _ in range(copies - 1)]
        graph, results = self.capture(peer.call, sets)
        for output in results[-1] if isinstance(results[-1], tuple) else [results[-1]]:
            output.fill_(math.nan if output.is_floating_point() else 0xFF)
        return replay_us(graph) / len(results), results[-1]

    def time_read(self, size: float) -> float:
        """Of a kernel that only reads `size` bytes. It shows if launches cost here what they cost in `bench`."""
        words = torch.randint(1 << 30, (copy_count(size), math.ceil(size / 64) * 16), device="cuda", dtype=torch.int32)
        graph, results = self.capture(read, [[copy] for copy in words])
        return replay_us(graph) / len(results)

    def warm_up(self, seconds: float) -> None:
        graph, _ = self.capture(torch.neg, [[torch.randn(COLD_BYTES // 4, device="cuda")]])
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            replay_us(graph)

    def capture(self, call: Callable[..., Any], sets: Sequence[Sequence[torch.Tensor]]) -> tuple[Any, list[Any]]:
        """The graph, and its calls' results. All of those are held, so that outputs rotate too."""
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            call(*sets[0])
            self.stream.synchronize()
            graph.capture_begin()
            try:
                results = [call(*inputs) for _ in range(math.ceil(LEAST_CALLS / len(sets))) for inputs in sets]
            finally:
                graph.capture_end()
        return graph, results


def replay_us(graph: Any) -> float:
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    graph.replay()
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return 1e3 * statistics.median(float(marks[i].elapsed_time(marks[i + 1])) for i in range(REPLAYS))


@triton.jit(do_not_specialize=["count"])
def read_kernel(words: tl.tensor, count: tl.tensor) -> None:
    """Reads `count` pieces of 16 bytes. No word is negative, so nothing is stored."""
    piece = tl.program_id(0) * 512 + tl.arange(0, 512)
    at = piece[:, None].to(tl.int64) * 4 + tl.arange(0, 4)[None, :]
    least = tl.min(tl.load(words + at, mask=piece[:, None] < count, other=0), 1)
    tl.store(words + piece * 0, least, mask=least < 0)


def read(words: torch.Tensor) -> None:
    read_kernel[(triton.cdiv(words.numel() // 4, 512),)](words, words.numel() // 4, num_warps=8)
