#!/usr/bin/env python3
"""Times torch and Triton peers on the cases of a `ulpgate bench` report, and sets them beside it.

    build/ulpgate bench --device cuda --json ours.json
    python3 bench/peers.py ours.json

The method is that of docs/performance.md. A peer's time is the best of its configurations, and counts only if its
result is right. Needs a Hopper GPU, torch 2.11 and Triton 3.6.
"""

import argparse
import functools
import json
import math
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import peer_kernels

COLD_BYTES = 256 << 20
MOST_COPIES = 1024
REPLAYS = 7
MOST_RELATIVE_ERROR = 0.01  # bf16 outputs give 0.002; a peer that skips the quantization of A gives 0.11


@dataclass(frozen=True)
class Peer:
    """`call(*inputs)` gives a result that `values` turns into something close to `expected`."""

    name: str
    whole_task: bool
    call: Callable[..., Any]
    inputs: Sequence[torch.Tensor]
    expected: torch.Tensor
    values: Callable[[Any], torch.Tensor] = torch.Tensor.float


def time_us(peer: Peer) -> tuple[float, Any]:
    """One graph of calls over rotating copies of the inputs. Gives the median, and the last call's result."""
    copies = min(max(2, math.ceil(COLD_BYTES / sum(tensor.nbytes for tensor in peer.inputs))), MOST_COPIES)
    sets = [[tensor.clone() for tensor in peer.inputs] for _ in range(copies)]
    calls = math.ceil(8 / copies) * copies
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        peer.call(*sets[0])
        stream.synchronize()
        graph.capture_begin()
        try:
            results = [peer.call(*sets[i % copies]) for i in range(calls)]  # held, so that outputs rotate too
        finally:
            graph.capture_end()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    graph.replay()
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return statistics.median(marks[i].elapsed_time(marks[i + 1]) for i in range(REPLAYS)) * 1e3 / calls, results[-1]


def normal(rows: int, columns: int) -> torch.Tensor:
    return torch.randn((rows, columns), device="cuda", dtype=torch.bfloat16)


def quant_peers(m: int, k: int) -> Iterator[Peer]:
    x = normal(m, k)
    expected = peer_kernels.dequantize(*peer_kernels.quantize(x)).float()
    for blocks, warps in ((32, 4), (64, 4), (128, 4), (256, 8)):
        call = functools.partial(peer_kernels.triton_quantize, blocks=blocks, warps=warps)
        yield Peer("Triton", True, call, [x], expected, lambda result: peer_kernels.dequantize(*result).float())


def gemm_peers(m: int, n: int, k: int) -> Iterator[Peer]:
    a = normal(m, k)
    a_values = peer_kernels.dequantize(*peer_kernels.quantize(a))
    codes, scales = peer_kernels.quantize(normal(n, k))
    b_values = peer_kernels.dequantize(codes, scales)
    expected = a_values.float() @ b_values.float().T

    for tiling in peer_kernels.gemm_tilings(m, k):
        for name, fused in (("Triton, fused", True), ("quantize, then Triton", False)):
            call = functools.partial(peer_kernels.triton_gemm, tiling=tiling, fused=fused)
            yield Peer(name, True, call, [a, codes, scales], expected)

    # These read weights that were widened beforehand, so they do less than the task.
    yield Peer(
        "quantize, then cuBLAS bf16", False, lambda a, b: peer_kernels.round_trip(a) @ b.T, [a, b_values], expected
    )
    one = torch.ones((), device="cuda")
    as_fp8 = [a_values.to(torch.float8_e4m3fn), b_values.to(torch.float8_e4m3fn)]
    yield Peer(
        "cuBLASLt fp8",
        False,
        lambda a, b: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16),
        as_fp8,
        expected,
    )


def peers_of(name: str) -> Iterator[Peer]:
    """For a benchmark on the contest's task. The peers do not handle other parameters or partial tiles."""
    if found := re.search(r"/quant m=(\d+) k=(\d+)/", name):
        m, k = map(int, found.groups())
        if m * k > 0 and m * k % 8192 == 0 and k % 32 == 0:
            yield from quant_peers(m, k)
    if found := re.search(r"/gemm m=(\d+) n=(\d+) k=(\d+)/", name):
        m, n, k = map(int, found.groups())
        if m * n * k > 0 and k % 512 == 0 and m * k % 1024 == 0:
            yield from gemm_peers(m, n, k)


def best_times(name: str) -> dict[tuple[str, bool], float]:
    best: dict[tuple[str, bool], float] = {}
    for peer in peers_of(name):
        microseconds, result = time_us(peer)
        error = ((peer.values(result) - peer.expected).norm() / peer.expected.norm()).item()
        if error <= MOST_RELATIVE_ERROR:
            key = (peer.name, peer.whole_task)
            best[key] = min(best.get(key, math.inf), microseconds)
        else:
            print(f"{peer.name} is left out: its relative error is {error:.3g}", file=sys.stderr)
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", type=Path, help="the --json file of `ulpgate bench` or `ulpgate gate`")
    path = parser.parse_args().report
    try:
        rows = [row for row in json.loads(path.read_text())["benchmarks"] if "floor_us" in row]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{path} is not a report of ulpgate bench: {error!r}")

    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    for row in rows:
        if times := best_times(row["name"]):
            ours = row["real_time"]
            print(f"{row['name'].split('/iterations')[0]}: {ours:.2f} us, floor {row['floor_us']:.2f}")
            for (name, whole_task), microseconds in sorted(times.items(), key=lambda item: item[1]):
                remark = "" if whole_task else "  (not the whole task)"
                print(f"    {name:<28}{microseconds:9.2f} us {microseconds / ours:6.2f} x ours{remark}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
