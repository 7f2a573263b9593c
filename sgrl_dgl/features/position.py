"""Where a node lies in its graph, at a near and a far scale. Both start from noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from sgrl_dgl import ops
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.known import KnownNodes
from sgrl_dgl.matrices import sample
from sgrl_dgl.messages import note
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.ops import dense

NEAR_STEPS, FAR_ROUNDS, FAR_STEPS, MOMENTUM = 3, 3, 7, 0.6
EVENING = 0.15  # An axis is divided by its variance to this power, so that none swamps the rest.
FADING = 0.4  # The share of its length that a step leaves, on a nearly random graph.
MOST_WAVES = 10  # A new node further than this from every known one is placed as a stranger.
SAMPLE = 2**14  # Nodes enough for a covariance.
LINE = 16  # Floats in a cache line.
Reader = Callable[[np.ndarray], np.ndarray]  # The preprocessed features of some nodes.


@dataclass(frozen=True, eq=False)
class Position(KnownNodes):
    """The last hop is left for the graph at hand, so that a vector follows its surroundings."""

    places: np.ndarray  # [N, near + far] float16
    near: int
    from_features: np.ndarray  # [F, near + far]: for strangers. Without features, F is 0.

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        graph: Neighbourhood,
        read: Reader | None,
        near: int,
        far: int,
        seed: int,
    ) -> "Position":
        degrees = graph.degrees
        linked = np.flatnonzero(degrees)
        some = linked[sample(len(linked), SAMPLE, seed)]
        generator = torch.Generator().manual_seed(seed % 2**63)
        places = torch.zeros(len(degrees), near + far, dtype=torch.float16)
        if len(some):
            walk = _Walk(graph.host_a_hat, torch.from_numpy(degrees + 1).float()[:, None], some)
            h = dense.empty(torch.empty(0), len(degrees), near).normal_(generator=generator)
            places[:, :near] = h = walk.near(_padded(h))[:, :near]
            places[:, near:] = walk.far(h := _padded(h[:, :far]))[:, :far]
        ridge = np.zeros((0, near + far), np.float32)
        if read is not None:
            some = some if len(some) else np.arange(1)
            x, y = read(some).astype(np.float32, copy=False), places[some].float().numpy()
            gram = x.T @ x + (1 + 0.1 * len(x) / x.shape[1]) * np.eye(x.shape[1])
            ridge = np.linalg.solve(gram, x.T @ y).astype(np.float32)
        known = vars(KnownNodes.of(inputs))
        return cls(**known, places=places.numpy(), near=near, from_features=ridge)

    def views(self, inputs: Inputs, graph: Neighbourhood, read: Reader | None) -> list[Tensor]:
        """Near and far, for any graph. A new node lies among its neighbours, or failing that
        where its features suggest."""
        found = self.find(inputs)
        h = dense.empty(torch.empty(0), len(found), self.places.shape[1])
        for start in range(0, len(found), SAMPLE):
            h[start : start + SAMPLE] = torch.from_numpy(self.places[found[start : start + SAMPLE]])
        h.numpy()[found < 0] = 0
        strangers = _spread(inputs.matrix, h.numpy(), np.flatnonzero(found < 0))
        is_unrelated = len(strangers) == len(found) and (self.witnesses >= 0).any()
        if is_unrelated and read is None:
            raise InputError(
                "the model was fitted without features, so it embeds only graphs that share nodes "
                "and edges with its own, under the same ids; fit a new model on this one"
            )
        if is_unrelated:
            note("this graph is unrelated to the training graph: all its nodes count as new")
        if read is not None and len(strangers):
            for some in np.array_split(strangers, -(-len(strangers) // SAMPLE)):
                h[some] = torch.from_numpy(read(some) @ self.from_features).float()
        h = ops.propagate(graph.host_a_hat, h)
        return [h[:, : self.near], h[:, self.near :]]


@dataclass(frozen=True)
class _Walk:
    a_hat: ops.Adjacency
    degrees: Tensor  # [N, 1], of A + I.
    some: np.ndarray  # A sample of the nodes that have edges.

    def near(self, h: Tensor) -> Tensor:
        """Toward the leading directions of D^-1/6 (A + I) D^-1/6. With D^-1/2, as in Â, every small
        component would lead."""
        scale = self.degrees ** (1 / 3)
        for _ in range(NEAR_STEPS):
            h = ops.propagate(self.a_hat, h.mul_(scale)).mul_(scale)
        return _unit(ops.propagate(self.a_hat, _unit(self._evened(h))))

    def far(self, h: Tensor) -> Tensor:
        """A lazy random walk. With momentum, a few steps go as far as many.

        But momentum tells apart only what fades slowly. Where all fades fast, plain steps do more.
        """
        if not h.shape[1]:
            return h
        for _ in range(FAR_ROUNDS):
            before = h = h * self.degrees**0.5  # Â acts on these as D⁻¹ (A + I) does on h.
            gain = ops.propagate(self.a_hat, h)[self.some].norm() / h[self.some].norm()
            if gain < FADING:
                h = ops.propagate(self.a_hat, h, FAR_STEPS)
            for _ in range(0 if gain < FADING else FAR_STEPS):
                moved = ops.tcm(self.a_hat, h).mul_((1 + MOMENTUM) / 2)
                before, h = h, moved.sub_(before, alpha=MOMENTUM)
            h = ops.propagate(self.a_hat, h, 2)  # Momentum leaves ripples, which this smooths.
            h = _unit(self._evened(h.mul_(self.degrees**-0.5)))
        return h

    def _evened(self, h: Tensor) -> Tensor:
        """Centred, along its principal axes in order, which are evened out."""
        rows = h[self.some].double()
        mean = rows.mean(0)
        variances, axes = torch.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
        variances, axes = variances.flip(0), axes.flip(1)
        axes = axes * torch.where(axes.sum(0) < 0, -1, 1)
        real = variances > 1e-9 * rows.square().sum(1).mean()  # The rest is rounding.
        axes = axes * torch.where(real, variances**-EVENING, 0)
        return dense.linear(h.sub_(mean.float()), axes.T.float().contiguous())


def _padded(h: Tensor) -> Tensor:
    """With zeros up to whole cache lines, which a large graph gathers a quarter faster."""
    padded = dense.empty(h, len(h), -(-h.shape[1] // LINE) * LINE)
    padded[:, : h.shape[1]], padded[:, h.shape[1] :] = h, 0
    return padded


def _unit(h: Tensor) -> Tensor:
    return h.div_(h.norm(dim=1, keepdim=True).clamp_min(1e-12))


def _spread(a: sp.csr_array, h: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Gives each new node the mean of its placed neighbours, in waves. Returns those left."""
    placed = np.ones(len(h), np.float32)
    placed[new] = 0
    for _ in range(MOST_WAVES if len(new) < len(h) else 0):
        edges = a[new].astype(np.float32)
        if not (reached := (totals := edges @ placed) > 0).any():
            break
        h[new[reached]] = edges[reached] @ h / totals[reached, None]
        placed[new[reached]], new = 1, new[~reached]
    return new
