"""The kernels beside torch's sparse product: `python -m benchmarks.kernel_times DEVICE [GRAPH]`.

On a GPU that is cuSPARSE, and each side is replayed as a CUDA graph, so Python is not timed.
A line of JSON is printed as soon as it is measured.
"""

import functools
import json
import sys

import torch

from benchmarks import measure, peers, workloads
from sgrl_dgl import ops

REPLAYS = 10


def replayed_seconds(call, device):
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        call()
    with torch.cuda.graph(graph, stream=side):
        for _ in range(REPLAYS):
            call()
    return min(measure.seconds(measure.finished(graph.replay, device)) for _ in range(5)) / REPLAYS


def cases(graph, width, device):
    a = workloads.inputs(graph)[0]
    h, *more = peers.operands(a.shape[0], width, device)
    adj = ops.Adjacency.from_graph(a).to(device)
    yield "tcm", functools.partial(ops.tcm, adj, h)
    yield "tcm in bfloat16", functools.partial(ops.tcm, adj, h.bfloat16())
    yield "torch.addmm", functools.partial(torch.addmm, h, peers.csr(a, device), h)
    for side in "fused", "torch CSR":
        yield side, functools.partial(peers.SIDES[side](a, device), h, *more, 1)


if __name__ == "__main__":
    device = torch.device(sys.argv[1])
    for width in (1024, 64) if device.type == "cuda" else (64,):
        for graph in sys.argv[2:] or workloads.SIZES:
            for side, call in cases(graph, width, device):
                line = {"graph": workloads.label(graph), "width": width, "side": side}
                line |= measure.interleaved({"with Python": measure.finished(call, device)}, 5)
                # The reference's backward pass waits for the GPU, so it can't be captured.
                if device.type == "cuda" and side != "torch CSR":
                    line["replayed"] = replayed_seconds(call, device)
                print(json.dumps(line), flush=True)
