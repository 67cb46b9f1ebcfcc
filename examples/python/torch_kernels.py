"""GEMM, MLA and MoE in plain torch. Each shows another way to take and give tensors.

ulpgate fuzz --kernel examples/python/torch_kernels.py:mla
"""

import torch

import ulpgate


def widen(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """MXFP4 as f32."""
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=codes.device)
    pairs = codes.view(torch.uint8).int()
    values = torch.cat((magnitudes, -magnitudes))[torch.stack((pairs & 15, pairs >> 4), -1)]
    return (values.view(*scales.shape, 32) * scales.float()[..., None]).flatten(-2)


@ulpgate.kernel("gemm", domain="variant == a16w4", prepare=widen, assumes=["finite_inputs"])
def gemm(a: torch.Tensor, prepared: torch.Tensor, c: torch.Tensor) -> None:
    """It fills the output that it is given. The weights are widened beforehand, and that is not timed."""
    c.copy_(a.float() @ prepared.T)


@ulpgate.kernel("mla", profile="f32", domain="causal any && sm_scale any && queries any && lse any")
def mla(
    q: torch.Tensor, kv: torch.Tensor, *, causal: int, sm_scale: float, page_size: int, **rest: torch.Tensor
) -> dict[str, torch.Tensor]:
    """It returns its outputs by name, and takes parameters of the case beside its tensors."""
    out = torch.zeros((*q.shape[:2], 512), dtype=torch.bfloat16, device=q.device)
    lse = torch.full(q.shape[:2], -torch.inf, device=q.device)
    queries, pages, last = (rest[name].tolist() for name in ("qo_indptr", "kv_indptr", "kv_last_page_len"))
    for b, in_last_page in enumerate(last):
        tokens = (pages[b + 1] - pages[b] - 1) * page_size + in_last_page if pages[b + 1] > pages[b] else 0
        keys = kv[rest["kv_indices"][pages[b] : pages[b + 1]]].flatten(0, 1)[:tokens].float()
        for row in range(queries[b], queries[b + 1]):
            seen = keys[: max(tokens - causal * (queries[b + 1] - 1 - row), 0)]
            scores = sm_scale * (q[row].float() @ seen.T)
            out[row], lse[row] = scores.softmax(-1) @ seen[:, :512], scores.logsumexp(-1)
    return {"out": out, "lse": lse}


@ulpgate.kernel("moe", domain="layout == plain && act_quant == none && skips any")
def moe(x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor, *experts: torch.Tensor) -> torch.Tensor:
    """It takes the inputs in their documented order, under names of its own, and returns the one output."""
    w1, w1_scale, w2, w2_scale = experts
    padded = torch.nn.functional.pad(x.float(), (0, w2.shape[1] - x.shape[1]))
    out = torch.zeros_like(padded)
    for expert in ids[ids >= 0].unique().tolist():
        tokens, slots = (ids == expert).nonzero(as_tuple=True)
        gate, up = (padded[tokens] @ widen(w1[expert], w1_scale[expert]).T).chunk(2, -1)
        h = (torch.nn.functional.silu(gate) * up).bfloat16().float()
        out[tokens] += weights[tokens, slots, None] * (h @ widen(w2[expert], w2_scale[expert]).T)
    return out[:, : x.shape[1]].bfloat16()
