"""GPU MODE's three MI355X tasks: each one's tuple, its domain, and the forms in which a submission may compute it."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ulpgate import formats
from ulpgate._arrays import Array

Tensors = Mapping[str, Array]
Params = Mapping[str, Any]


@dataclass(frozen=True)
class Form:
    name: str
    choices: Mapping[str, str]
    profile: str
    gfx950_profile: str


@dataclass(frozen=True)
class Task:
    op: str
    domain: str
    probe: str
    forms: list[Form]  # the likeliest first
    make_data: Callable[[Tensors, Params], tuple[Any, ...]]  # the activations come first


def _plain_weights(codes: Array, scales: Array) -> tuple[Array, Array]:
    """Both from their shuffled layouts, with the scales' leading axes merged."""
    blocks = codes.shape[-1] // 16
    plain_scales = formats.unshuffle(scales, "scale_e8m0", (codes.numel() // codes.shape[-1], blocks))
    return formats.unshuffle(codes, "weight_16x16"), plain_scales


def _gemm_data(tensors: Tensors, _params: Params) -> tuple[Any, ...]:
    codes, scales = _plain_weights(tensors["b_shuffled"], tensors["b_scale_shuffled"])
    unquantized = formats.dequantize(codes, scales).bfloat16()
    return tensors["a"], unquantized, codes, tensors["b_shuffled"], tensors["b_scale_shuffled"]


def _cache_forms(tensors: Tensors, dtype: str) -> dict[str, Any]:
    """The case's own cache, and the other two forms made from it."""
    torch = importlib.import_module("torch")
    own = (tensors["kv"], tensors.get("kv_scale"))
    if dtype == "mxfp4":
        own = (own[0], own[1].flatten(0, 1))  # type: ignore[union-attr]
        values = formats.dequantize(*own).bfloat16()
    else:
        values = own[0] if dtype == "bf16" else (own[0].float() * own[1]).bfloat16()
    forms = {"bf16": values, "fp8": own, "mxfp4": own}
    if dtype != "e4m3fn":
        scale = (values.abs().amax().float() / 448).clamp_min(2.0**-126).reshape(1)
        forms["fp8"] = ((values / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale)
    if dtype != "mxfp4":
        codes, scales = formats.quantize(values)
        forms["mxfp4"] = (codes, scales.flatten(0, 1))
    return forms


def _mla_data(tensors: Tensors, params: Params) -> tuple[Any, ...]:
    config = {
        "batch_size": params["batch"],
        "num_heads": params["heads"],
        "num_kv_heads": 1,
        "qk_head_dim": 576,
        "kv_lora_rank": 512,
        "qk_rope_head_dim": 64,
        "v_head_dim": 512,
        "q_seq_len": params["q_len"],
        "kv_seq_len": params["kv_len"],
        "sm_scale": params["sm_scale"],
    }
    return tensors["q"], _cache_forms(tensors, params["kv_dtype"]), tensors["qo_indptr"], tensors["kv_indptr"], config


def _moe_data(tensors: Tensors, params: Params) -> tuple[Any, ...]:
    shuffled = [tensors[name] for name in ("w1_shuffled", "w2_shuffled", "w1_scale_shuffled", "w2_scale_shuffled")]
    (w1, w1_scale), (w2, w2_scale) = _plain_weights(*shuffled[0::2]), _plain_weights(*shuffled[1::2])
    config = {
        "d_hidden": params["d_hidden"],
        "d_expert": params["d_expert"],
        "d_hidden_pad": params["hidden_padded"],
        "d_expert_pad": params["expert_padded"],
        "n_routed_experts": params["experts"] - 1,
        "n_shared_experts": 1,
        "n_experts_per_token": params["topk"] - 1,
        "total_top_k": params["topk"],
        "bs": params["tokens"],
    }
    return tensors["x"], w1, w2, w1_scale, w2_scale, *shuffled, tensors["topk_weights"], tensors["topk_ids"], config


def _mla_form(name: str, profile: str, **choices: str) -> Form:
    return Form(name, choices, profile, profile)


_MOE_FORMS = [
    Form(
        f"{rule}-{ties}{suffix}",
        {"act_quant": rule, "rounding": ties, "h_dtype": dtype},
        "moe_bf16_atomic",
        "moe_cdna4_atomic",
    )
    for dtype, suffix in (("bf16", ""), ("f32", "-f32"))
    for rule in ("even", "nearest", "rceil", "floor", "ceil")
    for ties in ("rne", "away")
] + [Form("unquantized", {"act_quant": "none"}, "moe_bf16_atomic", "moe_bf16_atomic")]

TASKS = {
    "amd-mxfp4-mm": Task(
        "gemm", "m >= 1 && n >= 64 && n % 64 == 0 && k >= 64", "", [Form("", {}, "any_f32", "cdna4_fp4")], _gemm_data
    ),
    "amd-mixed-mla": Task(
        "mla",
        "batch >= 1 && heads == 16 && q_len == 1 && kv_len >= 1"
        " && page_size == 1 && lengths == equal && order == linear",
        "batch=4 kv_len=1024",
        [
            _mla_form("bf16", "mla_bf16", kv_dtype="bf16"),
            _mla_form("fp8", "mla_bf16", kv_dtype="e4m3fn"),
            _mla_form("mxfp4", "mla_bf16", kv_dtype="mxfp4"),
            _mla_form("fp8-q", "mla_e4m3", kv_dtype="e4m3fn", q_quant="bf16"),
            _mla_form("fp8-q-f32", "mla_e4m3", kv_dtype="e4m3fn", q_quant="f32"),
        ],
        _mla_data,
    ),
    "amd-moe-mxfp4": Task(
        "moe",
        "tokens >= 1 && topk >= 2 && experts >= 2 && d_hidden % 256 == 0 && d_expert % 256 == 0 && shared == 1",
        "tokens=16 experts=9 topk=9 d_hidden=512 d_expert=256",
        _MOE_FORMS,
        _moe_data,
    ),
}
