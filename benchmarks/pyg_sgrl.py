"""SGRL as one would first write it with PyTorch Geometric: dense features, default layers."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import GCNConv

from benchmarks import reference
from sgrl_dgl import graphs
from sgrl_dgl.features.preprocessing import fit_preprocessor


def make_epoch(a, features, device, width=1024):
    x = torch.from_numpy(fit_preprocessor(features).transform(features).astype("f").toarray()).to(
        device
    )
    edges = torch.from_numpy(np.stack(a.nonzero())).long().to(device)
    a_hat = reference.csr_tensor(graphs.normalised_adjacency(a)).to(device)
    online, target = (
        nn.ModuleList([GCNConv(x.shape[1], width, cached=True), nn.PReLU()]).to(device)
        for _ in range(2)
    )
    predictor = nn.Sequential(nn.Linear(width, width), nn.PReLU(), nn.Linear(width, width))
    optimiser = torch.optim.Adam(nn.ModuleList([online, target, predictor]).to(device).parameters())

    def epoch():
        h_online, h_target = (prelu(conv(x, edges)) for conv, prelu in (online, target))
        h_topology, scattering = reference.tcm_scatter(a_hat, h_online, h_target)
        alignment = -F.cosine_similarity(predictor(h_topology), h_target.detach()).mean()
        optimiser.zero_grad()
        (alignment + scattering).backward()
        optimiser.step()
        with torch.no_grad():
            for phi, theta in zip(target.parameters(), online.parameters(), strict=True):
                phi.lerp_(theta, 0.01)

    return epoch
