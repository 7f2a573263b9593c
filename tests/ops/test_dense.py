import pytest
import torch
import torch.nn.functional as F

from sgrl_dgl.ops import dense
from sgrl_dgl.ops.backend import ISAS, load_failure, use_backend
from tests.ops.cases import WIDTHS, assert_close, matrix

pytestmark = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def check(ours, plain, inputs, dtype, device="cpu"):
    found = []
    for function, kind in ((ours, dtype), (plain, torch.float64)):
        leaves = [
            x.detach().to(device if function is ours else "cpu", kind).requires_grad_()
            for x in inputs
        ]
        out = function(*leaves)
        weights = matrix(1, out.numel(), seed=5).reshape(out.shape).to(out) / 8
        found.append([out, *torch.autograd.grad(out, leaves, weights)])
    for got, want in zip(*found, strict=True):
        assert_close(got, want, dtype)


@pytest.mark.parametrize("slope", [0.25, 0.0, -0.5])
@pytest.mark.parametrize("width", WIDTHS)
def test_bias_prelu(device, width, slope, dtype):
    inputs = [matrix(40, width), matrix(1, width, 1)[0], torch.tensor([slope])]
    check(dense.bias_prelu, lambda x, b, a: F.prelu(x + b, a), inputs, dtype, device)


@pytest.mark.parametrize("width", WIDTHS)
def test_cosine_sum(device, width, dtype):
    z, target = matrix(200, width), matrix(200, width, 1)
    z[0] = target[1] = 0
    check(
        lambda z: dense.cosine_sum(z, target.to(z)),
        lambda z: F.cosine_similarity(z[2:], target[2:]).sum(),
        [z],
        dtype,
        device,
    )


@pytest.mark.parametrize("chunk", [100, 2**21])
@pytest.mark.parametrize(
    "shape", [(50, 7, 9), (150, 3, 35), (1, 1, 1), (30, 1, 4), (30, 4, 1)], ids=str
)
@pytest.mark.parametrize("prefers_onednn", [False, True])
def test_linear(monkeypatch, shape, chunk, prefers_onednn, dtype):
    monkeypatch.setattr(dense, "_mkl_leaves_avx512_unused", lambda: prefers_onednn)
    monkeypatch.setattr(dense, "CHUNK_ELEMENTS", chunk)
    rows, inner, width = shape
    inputs = [matrix(rows, inner), matrix(width, inner, 1), matrix(1, width, 2)[0]]
    check(dense.linear, F.linear, inputs, dtype)
    check(lambda x, w: dense.linear(x, w.T), torch.mm, [inputs[0], inputs[1].T.contiguous()], dtype)


@pytest.mark.skipif(not dense._HAS_ONEDNN or bool(load_failure("cpu")), reason="needs oneDNN")
@pytest.mark.parametrize(
    ("is_intel", "widest_isa", "onednn_is_faster"),
    [(False, "avx512", True), (False, "avx2", False), (True, "avx512", False)],
    ids=["Zen 4", "Zen 3", "Intel"],
)
def test_which_library_multiplies(monkeypatch, is_intel, widest_isa, onednn_is_faster, dtype):
    monkeypatch.setattr(torch.ops.sgrl_cpu, "is_intel", lambda: is_intel)
    monkeypatch.setattr(dense, "cpu_backends", lambda: ISAS[: ISAS.index(widest_isa) + 1])
    x = torch.ones(2, 2, dtype=dtype, requires_grad=True)
    with use_backend("auto"):
        uses_onednn = "OneDnn" in dense.linear(x, x).grad_fn.name()
    assert uses_onednn == (onednn_is_faster and dtype == torch.float32)
