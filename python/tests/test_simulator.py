"""The simulator from Python: Triton, bare code objects, and our own kernels on CPU tensors."""

import numpy as np
import pytest
from conftest import needs_sim

import ulpgate

pytestmark = needs_sim
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def count_bits(x_ptr, y_ptr, count, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    bits = tl.inline_asm_elementwise(
        "v_bcnt_u32_b32 $0, $1, 0", "=v,v", [tl.load(x_ptr + at, at < count)], tl.int32, is_pure=True, pack=1
    )
    tl.store(y_ptr + at, bits, at < count)


@pytest.fixture(scope="module")
def compiled():
    ulpgate.sim.use_for_triton()
    return count_bits[(1,)](torch.zeros(3, dtype=torch.int32), torch.zeros(3, dtype=torch.int32), 3, 64)


def test_triton_runs_with_inline_assembly_and_the_checks_on(compiled):
    x = torch.tensor([0, 7, -1], dtype=torch.int32)
    y = torch.empty_like(x)
    count_bits[(1,)](x, y, 3, 64)
    assert y.tolist() == [0, 3, 32]
    with pytest.raises(ulpgate.sim.SimulatorError, match=r"out-of-bounds.*count_bits.*test_simulator.py"):
        count_bits[(1,)](x, y, 5, 64)


def test_a_bare_code_object_is_launched_on_numpy_arrays(compiled):
    code = ulpgate.sim.CodeObject(compiled.kernel)
    x, y = np.array([1, 255, 6], "i4"), np.zeros(3, "i4")
    code.launch("count_bits", [1], [256], x, y, np.int32(3), np.uint64(0), np.uint64(0))
    assert y.tolist() == [1, 8, 2]
    with pytest.raises(ulpgate.InputError, match="no kernel 'other'"):
        code.launch("other", [1], [64])
    with pytest.raises(ulpgate.sim.SimulatorError, match="truncated"):
        ulpgate.sim.CodeObject(compiled.kernel[:500])


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).bfloat16()


def test_our_gemm_and_quantizer_take_torch_tensors():
    a, b = normal(5, 192), normal(48, 192)
    codes, scales = ulpgate.kernels.quantize(b, scales="shuffled")
    assert ulpgate.compare("quant", {"x": b}, {"q": codes, "scale_shuffled": scales}, scales="shuffled")
    inputs = {"a": a, "b_shuffled": ulpgate.shuffle(codes, "weight_16x16"), "b_scale_shuffled": scales}
    assert ulpgate.compare("gemm", inputs, {"c": ulpgate.kernels.gemm(*inputs.values())})
    with pytest.raises(ulpgate.InputError, match=r"'a' is bfloat16 \(5, 64\), but this case needs bfloat16 \(5, 192\)"):
        ulpgate.kernels.gemm(a[:, :64].contiguous(), codes, scales)


def test_a_tuning_table_changes_the_plan(tmp_path):
    def workspace_bytes():
        fields = (("m", "5"), ("n", "64"), ("k", "2048"))
        return ulpgate.kernels._plan("gfx950", "gemm", fields, "auto").needs.workspace_bytes

    table, sizes = tmp_path / "tuning.txt", []
    for config in ("direct_16x64_k4", "direct_16x16"):
        table.write_text(f"version 1\ngfx950_gemm gemm m=5 n=64 k=2048 config={config}\n")
        ulpgate.kernels.use_tuning_table(table, "cpu")
        sizes.append(workspace_bytes())
    assert sizes[0] > sizes[1] == 0
    table.write_text("version 2")
    with pytest.raises(ulpgate.InputError, match=r"tuning.txt, line 1: it is version 2"):
        ulpgate.kernels.use_tuning_table(table, "cpu")


def test_our_attention_takes_a_ragged_batch():
    tables = {"qo_indptr": [0, 1, 2], "kv_indptr": [0, 3, 4], "kv_indices": [4, 0, 2, 1], "kv_last_page_len": [5, 16]}
    inputs = {"q": normal(2, 16, 576), "kv": normal(6, 16, 576)}
    inputs |= {name: torch.tensor(table, dtype=torch.int32) for name, table in tables.items()}
    out, lse = ulpgate.kernels.mla_decode(**inputs, kv_len=48)
    assert ulpgate.compare("mla", inputs, {"out": out, "lse": lse})


def test_our_routing_sorting_and_experts_chain():
    logits = normal(6, 4).float()
    ids, weights = ulpgate.kernels.route(logits, 2, renormalize=True)
    routed = {"topk_ids": ids, "topk_weights": weights}
    assert ulpgate.compare("route", {"logits": logits}, routed, topk=2, renormalize=True)
    assert ulpgate.compare("sort", routed, ulpgate.kernels.sort(ids, weights, 4), num_experts=4)
    w1, w2 = ulpgate.quantize(normal(4, 64, 96) / 8), ulpgate.quantize(normal(4, 96, 32) / 8)
    inputs = {"x": normal(6, 96), **routed, "w1_q": w1[0], "w1_scale": w1[1], "w2_q": w2[0], "w2_scale": w2[1]}
    assert ulpgate.compare("moe", inputs, {"out": ulpgate.kernels.moe(*inputs.values(), layout="plain")})
