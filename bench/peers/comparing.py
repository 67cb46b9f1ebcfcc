"""Checks and times the peers of each row."""

from collections.abc import Iterator
from pathlib import Path

import torch
import triton

from . import gemm, mla, moe, ogs, quant
from .report import Case, InputError, NoPeers, Row
from .results import Comparison, PeerTime, Results
from .timing import Peer, Timer

OPERATORS = {"quant": quant.peers, "gemm": gemm.peers, "mla": mla.peers, "moe": moe.peers}


def peers_of(row: Row, device: str) -> Iterator[Peer]:
    case = Case.parse(row.case)
    if case.op not in OPERATORS:
        raise NoPeers(f"{case.op} has no peer")
    torch.manual_seed(0)
    return OPERATORS[case.op](case, row, device)


def software() -> dict[str, str]:
    optional = {
        "triton_kernels": ogs.IS_INSTALLED,
        "FlashMLA": mla.HAS_FLASH_MLA,
        "FlashMLA fp8": mla.HAS_FLASH_MLA_FP8,
    }
    versions = {"torch": str(torch.__version__), "Triton": triton.__version__}
    return versions | {name: "installed" if found else "missing" for name, found in optional.items()}


def require_gpu() -> str:
    if not torch.cuda.is_available():
        raise InputError("torch finds no NVIDIA GPU")
    return str(torch.cuda.get_device_name())


def last_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}"


def guarded_peers(row: Row, failures: list[str]) -> Iterator[Peer]:
    """Another version of a library, or too little memory, costs one row its remaining peers and no more."""
    try:
        yield from peers_of(row, "cuda")
    except NoPeers:
        raise
    except Exception as failure:
        failures.append(f"setting up the peers: {last_line(failure)}")


def compare(row: Row, timer: Timer, is_verbose: bool) -> Comparison:
    """A peer that fails or is wrong gets no time, and the others go on."""
    comparison = Comparison(row.report, row.kernel, row.case, row.ours_us, row.floor_us, row.remarks)
    fastest: dict[str, PeerTime] = {}
    for peer in guarded_peers(row, comparison.failures):
        label = f"{peer.name} {peer.config}".strip()
        try:
            us, result = timer.time(peer)
            error = peer.error_of(result)
        except Exception as failure:
            comparison.failures.append(f"{label}: {last_line(failure)}")
            continue
        if is_verbose:
            print(f"    {us:9.2f} us, error {error:.4f}  {label}")
        if not error <= peer.tolerance:
            comparison.failures.append(f"{label}: its relative error is {error:.3g}, over {peer.tolerance}")
        elif peer.name not in fastest or us < fastest[peer.name].us:
            fastest[peer.name] = PeerTime(peer.name, peer.config, us, error, not peer.omits, peer.omits)
    comparison.peers = sorted(fastest.values(), key=lambda peer: peer.us)
    comparison.read_us = timer.time_read(row.least_bytes)
    return comparison


def show(row: Comparison) -> None:
    print(f"{row.case}: {row.ours_us:.2f} us, floor {row.floor_us:.2f}, read here {row.read_us:.2f}")
    for peer in row.peers:
        remark = f"  (without {peer.omits})" if peer.omits else ""
        print(f"    {peer.name:<24}{peer.us:9.2f} us {peer.us / row.ours_us:6.2f} x ours{remark}")
    for failure in row.failures:
        print(f"    FAIL {failure}")


def compare_all(gpu: str, rows: list[Row], output: Path, warm_up_seconds: float, is_verbose: bool) -> Results:
    """Writes `output` after each row, so that a run that is cut short keeps what it has."""
    if require_gpu() != gpu:
        raise InputError(f"our kernels were timed on {gpu}, and this is {require_gpu()}")
    results = Results(gpu, software())
    results.write(output)
    print(", ".join([gpu, *(f"{name} {version}" for name, version in results.software.items())]))
    timer = Timer()
    timer.warm_up(warm_up_seconds)
    for row in rows:
        try:
            results.rows.append(compare(row, timer, is_verbose))
        except NoPeers as reason:
            print(f"{row.case}: {reason}")
            continue
        show(results.rows[-1])
        results.write(output)
        torch.cuda.empty_cache()
    return results
