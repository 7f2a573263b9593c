"""Features for a graph that has none."""

import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from sgrl_dgl import graphs, ops
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import fingerprint
from sgrl_dgl.shares import share_of

WIDTH, ROUNDS, STEPS_PER_ROUND = 128, 6, 5


@dataclass(frozen=True, eq=False)
class Spectral:
    """Unit rows spanning the graph's leading eigenvectors. They mean nothing on another graph."""

    graph: str  # Its fingerprint.
    features: np.ndarray

    @classmethod
    def fit(cls, inputs: Inputs, seed: int) -> "Spectral":
        """Subspace iteration, with the mean degree added to every degree (Qin and Rohe, 2013).

        Otherwise each component has an eigenvalue of 1, and many small ones would use up the width.
        What is left of the random start still gives each of them a direction of its own.
        """
        share = share_of(inputs.matrix)
        a = inputs.matrix if share.ranks.count == 1 else inputs.matrix[:]
        n, degrees = a.shape[0], a.sum(axis=1)
        scale = (degrees + (degrees.mean() or 1)) ** -0.5
        matrix = ops.Adjacency(graphs.scaled(a, scale, scale))
        width = max(min(WIDTH, n // 4), min(n, 2))
        x = torch.from_numpy(np.random.default_rng(seed).standard_normal((n, width)))
        for _ in range(ROUNDS):
            x = torch.linalg.qr(x)[0]
            for _ in range(STEPS_PER_ROUND):
                x = ops.tcm(matrix, x)  # Adding x makes the most negative eigenvalues the weakest.
        features = (x / x.norm(dim=1, keepdim=True)).float().numpy()
        return cls(fingerprint(a), share.scattered(features))

    def for_graph(self, a: sp.csr_array) -> "Spectral":
        """The same features, for the same nodes with more of their edges."""
        return Spectral(fingerprint(a), self.features)

    def matched(self, inputs: Inputs) -> np.ndarray:
        if inputs.features is not None or fingerprint(inputs.matrix) != self.graph:
            raise InputError(
                "the model was fitted without features, on its graph's own spectral ones, so it "
                "embeds only that graph, without features; fit a new model on this one"
            )
        if inputs.provenance is not None:
            warnings.warn("the model was fitted without features, and ignores these", stacklevel=2)
        return self.features
