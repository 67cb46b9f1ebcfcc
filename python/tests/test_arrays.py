"""The formats, compare and save_case, on arrays in hand."""

import json
import struct

import numpy as np
import pytest
from conftest import ROOT, shell

import ulpgate
from ulpgate import _native


def load(path):
    data = path.read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__")
    dtypes = {"U8": "u1", "BF16": "u2", "F32": "f4", "I32": "i4"}
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], dtypes[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in header.items()
    }


def golden(name):
    tensors = load(ROOT / f"golden/{name}.safetensors")
    expected = {name.removeprefix("expected."): tensors.pop(name) for name in list(tensors) if "." in name}
    return tensors, expected


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("quant_e2m1_even_away", {"rounding": "away"}),
        ("quant_pad_3x100", {}),
        ("quant_e4m3fn_rceil", {"format": "e4m3fn", "rule": "rceil"}),
    ],
)
def test_quantize_gives_the_peers_bits(name, choices):
    inputs, expected = golden(name)
    codes, scales = ulpgate.quantize(inputs["x"], **choices)
    assert np.array_equal(codes, expected["q"])
    assert np.array_equal(scales, expected["scale"])
    if "dequant" in expected:
        assert np.array_equal(
            ulpgate.dequantize(codes, scales, format=choices.get("format", "e2m1")), expected["dequant"]
        )


@pytest.mark.parametrize(
    ("name", "layout", "gate_up"),
    [
        ("scale_e8m0_33x10", "scale_e8m0", False),
        ("weight_moe_g1_2x64x128", "weight_moe", True),
        ("scale_128x4_130x7", "scale_128x4", False),
    ],
)
def test_shuffle_gives_the_peers_bytes_and_comes_back(name, layout, gate_up):
    inputs, expected = golden(f"shuffle_{name}")
    shuffled = ulpgate.shuffle(memoryview(inputs["x"]), layout, gate_up=gate_up)
    assert np.array_equal(shuffled, expected["y"])
    assert np.array_equal(ulpgate.unshuffle(shuffled, layout, inputs["x"].shape, gate_up=gate_up), inputs["x"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ulpgate.quantize(np.zeros((2, 32))), "dtype float64"),
        (lambda: ulpgate.quantize(np.zeros(3, "f4")), "come in pairs"),
        (lambda: ulpgate.quantize(np.zeros(32, "f4"), rule="up"), "unknown rule 'up'"),
        (lambda: ulpgate.dequantize(np.zeros((2, 16), "u1"), np.zeros((1, 1), "u1")), "these codes need"),
        (lambda: ulpgate.shuffle(np.zeros((15, 32), "u1"), "weight_16x16"), "multiples of 16"),
        (lambda: ulpgate.unshuffle(np.zeros((256, 8), "u1"), "scale_e8m0", (300, 8)), "shuffles to"),
        (lambda: ulpgate.compare("gem", {}, {}), "did you mean 'gemm'"),
        (
            lambda: ulpgate.compare("quant", {"x": np.zeros((1, 32), "u2")}, {"q": np.zeros((1, 8), "u1")}),
            "but this case needs U8",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ulpgate.InputError, match=message):
        call()


def test_torch_dtypes_go_in_and_come_out():
    torch = pytest.importorskip("torch")
    x = torch.tensor([[6.0, -1.5] * 32] * 16, dtype=torch.bfloat16).T.contiguous().T
    codes, scales = ulpgate.quantize(x)
    assert (codes.dtype, scales.dtype) == (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)
    assert torch.equal(ulpgate.dequantize(codes, scales), x.float())
    assert ulpgate.shuffle(codes, "weight_16x16").dtype == codes.dtype
    assert ulpgate.quantize(x, format="e4m3fn")[0].dtype == torch.float8_e4m3fn
    assert ulpgate.compare("quant", {"x": x}, {"q": codes, "scale": scales})


def test_compare_advises_on_real_data_and_fails_a_wrong_element(capsys):
    inputs, expected = golden("mla_a16w8_p2")
    bf16 = ((expected["out_f32"].view("u4") + 0x8000) >> 16).astype("u2")
    report = ulpgate.compare("mla", inputs, {"out": bf16, "lse": expected["lse"]})
    assert 0 < report.checks[0].noise < 1
    assert "as advice" in capsys.readouterr().out
    bf16[1, 2, 3] ^= 0x4000
    with pytest.raises(AssertionError, match=r"out\[1, 2, 3\]: expected"):
        ulpgate.compare("mla", inputs, {"out": bf16})
    assert ulpgate.compare("mla", inputs, {"out": bf16}, profile="mla_e4m3", check=False).failures[0].kind == "bound"


def test_a_saved_case_holds_the_inputs_and_runs(tmp_path):
    inputs, expected = golden("gemm_preshuffled_8x64x512")
    ulpgate.save_case("case.safetensors", "gemm", inputs, rule="even")
    assert np.array_equal(load(tmp_path / "case.safetensors")["expected.c"], expected["c"])
    assert "1 passed" in shell(_native.program(), "verify", "--device=host", "case.safetensors")
