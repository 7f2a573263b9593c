import numpy as np
import pytest
import scipy.sparse as sp
import torch

from sgrl_dgl import ops
from sgrl_dgl.ops import backend
from tests.ops import cases
from tests.support import dgl, needs_dgl

ADJ = ops.Adjacency(sp.eye_array(4))
H = torch.ones(4, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.tcm(ADJ, H[:3]), ValueError, "can't multiply 3 rows"),
        (lambda: ops.tcm(ADJ, H[:3], hops=0), ValueError, "can't multiply 3 rows"),
        (lambda: ops.tcm(ADJ, H[0]), ValueError, r"\[nodes, width\]"),
        (lambda: ops.tcm(ADJ, H.long()), TypeError, "a float of 16, 32 or 64 bits"),
        (lambda: ops.tcm(ADJ, H.numpy()), TypeError, "dense torch tensor"),
        (lambda: ops.tcm(ADJ, H.to_sparse()), TypeError, "dense torch tensor"),
        (lambda: ops.tcm(ADJ, H.to("meta")), ValueError, "adj is on cpu"),
        (lambda: ops.tcm(ADJ, H, hops=-1), ValueError, "0 or more"),
        (lambda: ops.tcm(ADJ, H, hops=1.5), TypeError, "integer"),
        (lambda: ops.tcm([ADJ], H, hops=2), ValueError, "each of 2 hops"),
        (lambda: ops.tcm(sp.eye_array(4), H), TypeError, "from_graph"),
        (lambda: ops.tcm(ops.Adjacency(sp.eye_array(5, 4)), H), ValueError, "residual"),
        (lambda: ops.tcm(ops.Adjacency(sp.eye_array(3, 4)), H, 2), ValueError, "can't multiply"),
        (lambda: ops.tcm_scatter(ADJ, H, H[:, :2]), ValueError, "width 3"),
        (lambda: ops.tcm_scatter(ADJ, H, H.double()), TypeError, "float64"),
        (lambda: ops.tcm_scatter(ADJ, H, H.to("meta")), ValueError, "meta"),
        (lambda: ops.scattering_loss(H[:0]), ValueError, "has none"),
        (lambda: ops.Adjacency(np.eye(3)), TypeError, "SciPy sparse"),
        (lambda: ops.Adjacency(sp.eye_array(3) * np.inf), ValueError, "finite"),
        (lambda: ops.Adjacency.from_graph(np.eye(3)), TypeError, "DGLGraph"),
    ],
)
def test_wrong_arguments(cpu_backend, call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("h", [H[:3], H[0], H.double(), H.int()])
def test_registered_ops_do_not_crash_either(cpu_backend, h):
    with pytest.raises((RuntimeError, IndexError), match=r"(?i)expected|dimension"):
        torch.ops.sgrl.tcm_scatter(h, H, ADJ._tensors())


@pytest.mark.parametrize("index", [-1, 3])
def test_bad_index_never_reaches_a_kernel(index):
    matrix = sp.eye_array(3, format="csr")
    matrix.indices[1] = index
    with pytest.raises(ValueError, match="malformed"):
        ops.Adjacency(matrix)


@needs_dgl
def test_heterogeneous_graph():
    graph = dgl.heterograph({("user", "buys", "item"): ([0], [1])})
    with pytest.raises(ValueError, match="to_homogeneous"):
        ops.Adjacency.from_graph(graph)


@needs_dgl
def test_weights_add_up_and_the_larger_direction_counts():
    graph = cases.dgl_graph(2, [(0, 1), (0, 1), (1, 0), (1, 1)])
    graph.edata["weight"] = torch.tensor([1.0, 2.0, 2.5, 9.0])
    a_hat = ops.propagate(ops.Adjacency.from_graph(graph), torch.eye(2))
    torch.testing.assert_close(a_hat, torch.tensor([[1.0, 3.0], [3.0, 1.0]]) / 4)
    graph.edata["weight"][2] = -1
    with pytest.raises(ValueError, match="from node 1 to node 0 has -1"):
        ops.Adjacency.from_graph(graph)


def test_unknown_backend():
    with backend.use_backend("neon"), pytest.raises(ValueError, match="SGRL_BACKEND is 'neon'"):
        ops.tcm(ADJ, H)


def test_backend_name(cpu_backend):
    assert ops.backend_name("cpu") == cpu_backend
