"""ulpgate's GPU kernels on torch tensors, on the current stream. CPU tensors go to the gfx950 kernels on the simulator.

Tensors are contiguous, and named as in docs/operators.md. Index tables are not checked here, as that would wait for
the GPU. `params` are the operator's other parameters, among which `config` names one of the kernel's configurations.
"""

import contextlib
import ctypes
import functools
import importlib
import itertools
import os
import pathlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ulpgate import _abi, sim
from ulpgate._arrays import Array, describe_misfit, dtype_name, fits, is_torch, torch_dtype
from ulpgate._native import InputError, as_fields, library, request


@dataclass
class _Plan:
    """One kernel on one problem."""

    kernel: _abi.Kernel
    config: int
    params: Any  # an array of _abi.Param
    tensors: list[dict[str, Any]]
    needs: _abi.Plan = field(default_factory=_abi.Plan)
    # By device and stream, since runs that share a state must not overlap.
    states: dict[tuple[object, int], Array] = field(default_factory=dict)

    def call(self, addresses: Mapping[str, int]) -> _abi.Call:
        views = [
            _abi.Tensor.dense(spec["name"], addresses.get(spec["name"], 0), spec["format"], spec["shape"])
            for spec in self.tensors
        ]
        return _abi.Call(self.params, len(self.params), (_abi.Tensor * len(views))(*views), len(views), self.config)


def _kernels_of(target: str, op: str) -> list[_abi.Kernel]:
    kernel_at = library(f"{target}_kernels").ulpgate_kernels
    kernel_at.restype = ctypes.POINTER(_abi.Kernel)
    entries = itertools.takewhile(bool, (kernel_at(ctypes.c_size_t(index)) for index in itertools.count()))
    return [entry.contents for entry in entries if entry.contents.op.decode() == op]


def _param(name: str, text: str) -> _abi.Param:
    value = _abi.number_or_text(text)
    number = 0 if isinstance(value, str) else value
    return _abi.Param(name.encode(), text.encode(), int(number), number)


@functools.cache
def _plan(target: str, op: str, fields: tuple[tuple[str, str], ...], config: str) -> _Plan:
    kernels = _kernels_of(target, op)
    case = request(
        verb="describe", op=op, params=dict(fields), domains=[(kernel.domain or b"").decode() for kernel in kernels]
    )
    if all(case["objections"]):
        raise InputError(f"no {target} kernel takes this {op}: {'; '.join(case['objections'])}")
    kernel = kernels[case["objections"].index("")]
    configs = [entry.name.decode() for entry in kernel.configs[: kernel.config_count]]
    if config not in ("auto", *configs):
        raise InputError(f"unknown config {config!r} (known: {', '.join(['auto', *configs])})")
    params = (_abi.Param * len(case["params"]))(*itertools.starmap(_param, case["params"].items()))
    plan = _Plan(kernel, _abi.AUTO_CONFIG if config == "auto" else configs.index(config), params, case["tensors"])
    if kernel.plan and kernel.plan(plan.call({}), plan.needs) != 0:
        raise InputError(f"{kernel.name.decode()} refuses this case: {plan.needs.refusal.decode()}")
    return plan


def _target_of(device: Any) -> str:
    torch = importlib.import_module("torch")
    if device.type == "cpu":
        sim.runtime()  # the kernels then bind to it
    elif not torch.version.hip and torch.cuda.get_device_capability(device) != (9, 0):
        raise InputError(f"the sm90 kernels need an H100 or H200, not {torch.cuda.get_device_name(device)}")
    return "gfx950" if device.type == "cpu" or torch.version.hip else "sm90"


def use_tuning_table(path: str | os.PathLike[str], device: object = "cuda") -> None:
    """Lays a table of `ulpgate tune` over the built-in one, for the kernels that serve tensors on `device`."""
    text, error = pathlib.Path(path).read_bytes(), ctypes.create_string_buffer(512)
    use = library(f"{_target_of(importlib.import_module('torch').device(device))}_kernels").ulpgate_use_tuning_table
    if use(text, ctypes.c_size_t(len(text)), error, ctypes.c_size_t(len(error))) != 0:
        raise InputError(f"{path}, {error.value.decode()}")
    _plan.cache_clear()


def _require_fit(spec: Mapping[str, Any], tensor: Array, device: object) -> None:
    name, wanted, shape = spec["name"], _abi.Format(spec["format"]), tuple(spec["shape"])
    if not is_torch(tensor) or tensor.device != device or not tensor.is_contiguous():
        raise InputError(f"{name!r} must be a contiguous torch tensor on {device}")
    if tensor.data_ptr() % 16 and tensor.numel() > 1:
        raise InputError(f"{name!r} must start on a multiple of 16 bytes")
    if not fits(tensor, wanted, shape):
        raise InputError(f"{name!r} is {describe_misfit(tensor, wanted, shape)}")


def run(op: str, inputs: Mapping[str, Array], **params: object) -> dict[str, Array]:
    """The outputs of any operator, by name. `params` must hold its sizes too. Inputs that are None are left out."""
    torch = importlib.import_module("torch")
    config = str(params.pop("config", "auto"))
    tensors = {name: tensor for name, tensor in inputs.items() if tensor is not None}
    device = next(iter(tensors.values())).device
    is_simulated = device.type == "cpu"
    target = _target_of(device)
    with contextlib.nullcontext() if is_simulated else torch.cuda.device(device):
        plan = _plan(target, op, tuple(as_fields(params).items()), config)
        if extra := tensors.keys() - {spec["name"] for spec in plan.tensors if spec["is_input"]}:
            raise InputError(f"this {op} has no input {min(extra)!r}")
        outputs = {}
        for spec in plan.tensors:
            if spec["is_input"]:
                _require_fit(spec, tensors.get(spec["name"]), device)
            else:
                outputs[spec["name"]] = torch.empty(
                    spec["shape"], dtype=torch_dtype(_abi.Format(spec["format"])), device=device
                )
        _launch(plan, tensors | outputs, device, 0 if is_simulated else torch.cuda.current_stream().cuda_stream)
    return outputs


def _launch(plan: _Plan, tensors: Mapping[str, Array], device: Any, stream: int) -> None:
    torch = importlib.import_module("torch")
    workspace = torch.empty(plan.needs.workspace_bytes, dtype=torch.uint8, device=device)
    state = plan.states.get((device, stream))
    if state is None:
        state = torch.zeros(plan.needs.state_bytes, dtype=torch.uint8, device=device)
        # In a capture the zeroing has not happened yet, so that state is the graph's own.
        if device.type == "cpu" or not torch.cuda.is_current_stream_capturing():
            plan.states[device, stream] = state
    call = plan.call({name: tensor.data_ptr() for name, tensor in tensors.items()})
    call.workspace, call.state, call.stream = workspace.data_ptr(), state.data_ptr(), stream
    if device.type == "cpu":
        with sim.runtime().lend([*tensors.values(), workspace, state]):
            status = plan.kernel.run(call)
            sim.runtime().check(sim.runtime().hip.hipDeviceSynchronize() or status)
    elif (status := plan.kernel.run(call)) != 0:
        raise RuntimeError(f"{plan.kernel.name.decode()} could not be launched: the GPU runtime's status is {status}")


def _shape(name: str, tensor: Array, rank: int) -> tuple[int, ...]:
    if not is_torch(tensor) or tensor.ndim != rank:
        raise InputError(f"{name!r} must be a torch tensor with {rank} axes")
    return tuple(tensor.shape)


def quantize(x: Array, **params: Any) -> tuple[Array, Array]:
    """The codes and the scales of `x` [m, k]. scales="shuffled" pads and shuffles them in the same pass."""
    m, k = _shape("x", x, 2)
    dtype = {"x_dtype": "f32"} if dtype_name(x) == "float32" else {}
    codes, scales = run("quant", {"x": x}, m=m, k=k, **dtype, **params).values()
    return codes, scales


def gemm(
    a: Array, b: Array, b_scale: Array, *, a_scale: Array = None, variant: str = "preshuffled", **params: Any
) -> Array:
    """`a` [m, k] times the MXFP4 weights `b` [n, k / 2]. variant="a4w4" takes the codes of `a`, and `a_scale`."""
    names = ("b_shuffled", "b_scale_shuffled") if variant == "preshuffled" else ("b_q", "b_scale")
    inputs = {"a_q" if variant == "a4w4" else "a": a, "a_scale": a_scale, names[0]: b, names[1]: b_scale}
    n, pairs = _shape("b", b, 2)
    return next(iter(run("gemm", inputs, variant=variant, m=_shape("a", a, 2)[0], n=n, k=2 * pairs, **params).values()))


def mla_decode(
    q: Array,
    kv: Array,
    qo_indptr: Array,
    kv_indptr: Array,
    kv_indices: Array,
    kv_last_page_len: Array,
    *,
    kv_len: int,
    q_len: int = 1,
    q_scale: Array = None,
    kv_scale: Array = None,
    **params: Any,
) -> tuple[Array, Array]:
    """The output and the LSE. No sequence may have more than `kv_len` tokens or `q_len` queries."""
    rows, heads, _ = _shape("q", q, 3)
    pages, page_size, width = _shape("kv", kv, 3)
    batch = _shape("kv_last_page_len", kv_last_page_len, 1)[0]
    inputs = {
        "q": q,
        "kv": kv,
        "q_scale": q_scale,
        "kv_scale": kv_scale,
        "qo_indptr": qo_indptr,
        "kv_indptr": kv_indptr,
        "kv_indices": kv_indices,
        "kv_last_page_len": kv_last_page_len,
    }
    sizes = {
        "batch": batch,
        "heads": heads,
        "q_rows": rows,
        "q_len": q_len,
        "kv_len": kv_len,
        "pages": pages,
        "page_size": page_size,
        "indices": _shape("kv_indices", kv_indices, 1)[0],
    }
    choices = {
        "q_dtype": "bf16" if q.element_size() == 2 else "e4m3fn",
        "kv_dtype": "bf16" if kv.element_size() == 2 else "e4m3fn" if width == q.shape[2] else "mxfp4",
        "queries": "equal" if rows == batch * q_len else "ragged",
    }
    outputs = run("mla", inputs, lse=1, **sizes, **choices, **params)
    return outputs["out"], outputs["lse"]


def route(logits: Array, topk: int, *, bias: Array = None, **params: Any) -> tuple[Array, Array]:
    """topk_ids and topk_weights. With `bias` the routing is grouped."""
    tokens, experts = _shape("logits", logits, 2)
    mode = "softmax" if bias is None else "grouped"
    outputs = run(
        "route", {"logits": logits, "bias": bias}, mode=mode, tokens=tokens, experts=experts, topk=topk, **params
    )
    return outputs["topk_ids"], outputs["topk_weights"]


def sort(
    topk_ids: Array, topk_weights: Array, num_experts: int, *, expert_mask: Array = None, **params: Any
) -> dict[str, Array]:
    """The four outputs of sorting, by name."""
    tokens, topk = _shape("topk_ids", topk_ids, 2)
    inputs = {"topk_ids": topk_ids, "topk_weights": topk_weights, "expert_mask": expert_mask}
    return run(
        "sort",
        inputs,
        tokens=tokens,
        topk=topk,
        num_experts=num_experts,
        mask=expert_mask is not None,
        skips=1,
        **params,
    )


def moe(
    x: Array,
    topk_ids: Array,
    topk_weights: Array,
    w1: Array,
    w1_scale: Array,
    w2: Array,
    w2_scale: Array,
    *,
    layout: str = "shuffled",
    w1_bias: Array = None,
    w2_bias: Array = None,
    expert_mask: Array = None,
    **params: Any,
) -> Array:
    """A whole layer. `layout` says how the four tensors of weights are laid out."""
    tokens, hidden = _shape("x", x, 2)
    experts, rows, pairs = _shape("w1", w1, 3)
    codes, scales = ("_shuffled", "_scale_shuffled") if layout == "shuffled" else ("_q", "_scale")
    inputs = {
        "x": x,
        "topk_ids": topk_ids,
        "topk_weights": topk_weights,
        "expert_mask": expert_mask,
        "w1_bias": w1_bias,
        "w2_bias": w2_bias,
    }
    inputs |= {f"w1{codes}": w1, f"w1{scales}": w1_scale, f"w2{codes}": w2, f"w2{scales}": w2_scale}
    sizes = {
        "tokens": tokens,
        "topk": _shape("topk_ids", topk_ids, 2)[1],
        "experts": experts,
        "d_hidden": hidden,
        "d_expert": rows // 2,
        "hidden_padded": 2 * pairs,
        "expert_padded": rows // 2,
        "global_experts": experts if expert_mask is None else expert_mask.numel(),
    }
    choices = {"layout": layout, "bias": w1_bias is not None, "mask": expert_mask is not None, "skips": 1}
    return run("moe", inputs, **(sizes | choices | params))["out"]
