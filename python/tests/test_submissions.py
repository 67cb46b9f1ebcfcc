"""GPU MODE submissions, on the host and, in Triton, on the simulator."""

import pytest
from conftest import ROOT, needs_sim, script

import ulpgate

pytest.importorskip("torch")

GEMM = """
    #!POPCORN leaderboard amd-mxfp4-mm
    import torch, ulpgate
    from task import input_t, output_t
    cache = {}

    def product(a, b_q, b_scale_shuffled):
        scales = ulpgate.unshuffle(b_scale_shuffled, "scale_e8m0", (b_q.shape[0], a.shape[1] // 32))
        return (ulpgate.dequantize(*ulpgate.quantize(a)) @ ulpgate.dequantize(b_q, scales).T).bfloat16()

    def custom_kernel(data: input_t) -> output_t:
        a, b, b_q, b_shuffled, b_scale = data
"""
GEMMS = ["gemm m=3 n=64 k=128", "gemm m=3 n=64 k=128 seed=2", "gemm m=3 n=64 k=128 seed=3"]


def test_caches_of_weights_and_of_the_output_buffer_fake_no_fault():
    name = script(
        GEMM
        + """
        weights = cache.setdefault(id(b), b.float().to("cuda"))
        held = cache.setdefault(b_q.data_ptr(), (b_q, b_scale))
        out = cache.setdefault(a.shape, torch.empty(len(a), len(b), dtype=torch.bfloat16, device="cuda"))
        assert torch.equal(product(a, *held), (ulpgate.dequantize(*ulpgate.quantize(a)) @ weights.T).bfloat16())
        return out.copy_(product(a, *held))
    """
    )
    assert ulpgate.verify(name + ":custom_kernel", *GEMMS, device="host").passed == 3


@pytest.mark.parametrize(
    "body",
    [
        "return cache.setdefault((id(a), id(b)), product(a, b_q, b_scale)).clone()",
        "return cache.setdefault(a.sum().item(), product(a, b_q, b_scale))",
        "c = product(a, b_q, b_scale); a.zero_(); return c",
    ],
)
def test_a_cached_result_or_a_changed_input_is_a_fault(body):
    assert ulpgate.verify(script(f"{GEMM}        {body}\n"), GEMMS[0], device="host", check=False).failed == 1


MLA = """
    import torch, ulpgate

    def custom_kernel(data):
        q, cache, qo_indptr, kv_indptr, config = data
        {prepare}
        keys = keys.view(config["batch_size"], config["kv_seq_len"], 576)
        weights = (q.float() @ keys.mT * config["sm_scale"]).softmax(-1)
        return (weights @ keys[..., :512]).bfloat16()
"""
FP8_KEYS = "keys = cache['fp8'][0].float() * cache['fp8'][1]"


@pytest.mark.parametrize(
    ("prepare", "form", "choices"),
    [
        ("keys = ulpgate.dequantize(*cache['mxfp4'])", "mxfp4", "kv_dtype=mxfp4"),
        (
            FP8_KEYS
            + "; s = q.abs().amax() / 448; q = (q / s).clamp(-448, 448).to(torch.float8_e4m3fn).float() * s.float()",
            "fp8-q",
            "kv_dtype=e4m3fn q_quant=bf16",
        ),
    ],
)
def test_the_form_of_an_mla_submission_is_found(prepare, form, choices):
    report = ulpgate.verify(
        script(MLA.format(prepare=prepare)), f"mla batch=2 kv_len=50 {choices}", device="host", op="mla"
    )
    assert [kernel["name"] for kernel in report.json["kernels"]] == [f"custom_kernel[{form}]"]


def test_the_rule_of_an_moe_submission_is_found():
    name = script("""
        #!POPCORN leaderboard amd-moe-mxfp4
        import torch, ulpgate

        def rounded(x):
            return ulpgate.dequantize(*ulpgate.quantize(x, rule="nearest", rounding="away"))

        def custom_kernel(data):
            x, w1, w2, s1, s2, _, _, _, _, weights, ids, config = data
            w1, w2 = ulpgate.dequantize(w1, s1), ulpgate.dequantize(w2, s2)
            out = torch.zeros(config["bs"], config["d_hidden"])
            for expert in range(config["n_routed_experts"] + config["n_shared_experts"]):
                tokens, slots = (ids == expert).nonzero(as_tuple=True)
                gate, up = (rounded(x[tokens]) @ w1[expert].T).chunk(2, -1)
                h = rounded((torch.nn.functional.silu(gate) * up).bfloat16())
                out[tokens] += weights[tokens, slots, None] * (h @ w2[expert].T)
            return out.bfloat16()
    """)
    report = ulpgate.fuzz(name, device="host", cases=5)
    assert [kernel["name"] for kernel in report.json["kernels"]] == ["custom_kernel[nearest-away]"]


def test_an_unknown_task_is_named():
    with pytest.raises(ulpgate.InputError, match="names the leaderboard 'vectoradd'"):
        ulpgate.verify(script("#!POPCORN leaderboard vectoradd\ndef custom_kernel(data): pass\n"), device="host")


@needs_sim
def test_a_triton_submission_passes_and_its_twin_is_shrunk_and_explained():
    pytest.importorskip("triton")
    original = ROOT / "examples/python/submission.py"
    assert ulpgate.fuzz(original, device="sim", cases=25).passed >= 22
    twin = script(original.read_text().replace("32 * b_scale.shape[1]", "k"))
    assert ulpgate.verify(twin, "gemm m=4 n=2880 k=512", device="sim")
    failure = ulpgate.fuzz(twin, device="sim", max_failures=1, check=False).failures[0]
    assert failure.case == "gemm m=1 n=64 k=64"
    assert "K bytes apart" in failure.likely_cause
