"""Where a node lies in its graph, at a near and a far scale. Both start from noise."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.known import KnownNodes
from sgrl_dgl.matrices import sample_indices
from sgrl_dgl.messages import note
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.ops import dense
from sgrl_dgl.shares import Share, own
from sgrl_dgl.shares.product import Product

NEAR_STEPS, FAR_ROUNDS, FAR_STEPS, MOMENTUM = 3, 3, 7, 0.6
EVENING = 0.15  # An axis is divided by its variance to this power, so that none swamps the rest.
FADING = 0.4  # The share of its length that a step leaves, on a nearly random graph.
MOST_WAVES = 10  # A new node further than this from every known one is placed as a stranger.
SAMPLE = 2**14  # Nodes enough for a covariance.
LINE = 16  # Floats in a cache line.
Reader = Callable[
    [np.ndarray], np.ndarray
]  # The preprocessed features of some of this rank's nodes.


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
        share, linked = graph.share, np.flatnonzero(graph.degrees)
        some = linked[sample_indices(len(linked), SAMPLE, seed)]
        places = torch.zeros(share.size, near + far, dtype=torch.float16)
        if len(some):
            degrees = torch.from_numpy(graph.degrees[share.mine] + 1).float()[:, None]
            walk = _Walk(graph, degrees, share.among(some))
            places[:, :near] = h = walk.near(_noise(share, near, seed))[:, :near]
            places[:, near:] = walk.far(h := _padded(h[:, :far]))[:, :far]
        ridge = np.zeros((0, near + far), np.float32)
        if read is not None:
            some = share.among(some if len(some) else np.arange(1))
            x = share.on_leader(read(some).astype(np.float32, copy=False))
            y = share.on_leader(places[some].float().numpy())
            ridge = share.ranks.by_leader(lambda: _ridge(x, y))
        known = vars(KnownNodes.of(inputs))
        return cls(**known, places=share.spread(places.numpy()), near=near, from_features=ridge)

    def views(self, inputs: Inputs, graph: Neighbourhood, read: Reader | None) -> list[Tensor]:
        """Near and far, for any graph. A new node lies among its neighbours, or failing that
        where its features suggest."""
        found, share = self.find(inputs), graph.share
        h = dense.empty(torch.empty(0), len(found), self.places.shape[1])
        for start in range(0, np.diff(share.starts).max(), SAMPLE):  # As often on every rank.
            rows = slice(start, start + SAMPLE)
            h[rows] = torch.from_numpy(self.places[found[rows].clip(0)])
        h.numpy()[found < 0] = 0
        strangers = _place_among_neighbours(graph, h, np.flatnonzero(found < 0))
        had_edges = share.ranks.largest((own(self.witnesses) >= 0).any())
        is_unrelated = share.ranks.total(len(strangers)) == inputs.sizes[0] and had_edges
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
        h = graph.smoothed(h)
        return [h[:, : self.near], h[:, self.near :]]


@dataclass(frozen=True)
class _Walk:
    """Of this rank's rows."""

    graph: Neighbourhood
    degrees: Tensor  # [N, 1], of A + I.
    some: np.ndarray  # A sample of the nodes that have edges.

    def near(self, h: Tensor) -> Tensor:
        """Toward the leading directions of D^-1/6 (A + I) D^-1/6. With D^-1/2, as in Â, every small
        component would lead."""
        scale = self.degrees ** (1 / 3)
        for _ in range(NEAR_STEPS):
            h = self.graph.smoothed(h.mul_(scale)).mul_(scale)
        return _unit(self.graph.smoothed(h := _unit(self._evened(h))))

    def far(self, h: Tensor) -> Tensor:
        """A lazy random walk. With momentum, a few steps go as far as many.

        But momentum tells apart only what fades slowly. Where all fades fast, plain steps do more.
        """
        if not h.shape[1]:
            return h
        smoothed = self.graph.smoothed
        for _ in range(FAR_ROUNDS):
            before = h = h * self.degrees**0.5  # Â acts on these as D⁻¹ (A + I) does on h.
            gain = self._of_sample(torch.norm, smoothed(h)) / self._of_sample(torch.norm, h)
            if gain < FADING:
                h = smoothed(h, FAR_STEPS)
            for _ in range(0 if gain < FADING else FAR_STEPS):
                moved = smoothed(h, plus_own=True).mul_((1 + MOMENTUM) / 2)
                before, h = h, moved.sub_(before, alpha=MOMENTUM)
            h = smoothed(h, 2)  # Momentum leaves ripples, which this smooths.
            h = _unit(self._evened(h.mul_(self.degrees**-0.5)))
        return h

    def _evened(self, h: Tensor) -> Tensor:
        """Centred, along its principal axes in order, which are evened out."""
        mean, axes = self._of_sample(_axes, h)
        return dense.linear(h.sub_(mean), axes)

    def _of_sample(self, measure: Callable[[Tensor], Any], h: Tensor) -> Any:
        rows = self.graph.share.on_leader(h[self.some].numpy())
        return self.graph.share.ranks.by_leader(lambda: measure(torch.from_numpy(rows)))


def _axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    mean = (rows := rows.double()).mean(0)
    variances, axes = torch.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
    variances, axes = variances.flip(0), axes.flip(1)
    axes = axes * torch.where(axes.sum(0) < 0, -1, 1)
    real = variances > 1e-9 * rows.square().sum(1).mean()  # The rest is rounding.
    axes = axes * torch.where(real, variances**-EVENING, 0)
    return mean.float(), axes.T.float().contiguous()


def _noise(share: Share, width: int, seed: int) -> Tensor:
    """This rank's rows of one matrix, padded. It is the same however the nodes are divided."""
    generator, n = torch.Generator().manual_seed(seed % 2**63), int(share.starts[-1])
    h = _padded(torch.zeros(1, width).expand(share.size, -1))
    for start, end in itertools.pairwise([*range(0, max(1, n - SAMPLE), SAMPLE), n]):
        if start < share.mine.stop:
            drawn = torch.empty(end - start, width).normal_(generator=generator)
            rows = share.among(np.arange(start, end))
            h[rows, :width] = drawn[rows + share.first - start]
    return h


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    gram = x.T @ x + (1 + 0.1 * len(x) / x.shape[1]) * np.eye(x.shape[1])
    return np.linalg.solve(gram, x.T @ y).astype(np.float32)


def _padded(h: Tensor) -> Tensor:
    """With zeros up to whole cache lines, which a large graph gathers a quarter faster."""
    padded = dense.empty(h, len(h), -(-h.shape[1] // LINE) * LINE)
    padded[:, : h.shape[1]], padded[:, h.shape[1] :] = h, 0
    return padded


def _unit(h: Tensor) -> Tensor:
    return h.div_(h.norm(dim=1, keepdim=True).clamp_min(1e-12))


def _place_among_neighbours(graph: Neighbourhood, h: Tensor, new: np.ndarray) -> np.ndarray:
    """Gives each new node the mean of its placed neighbours, in waves. Returns those left."""
    share, placed = graph.share, np.ones(len(h), np.float32)
    placed[new] = 0
    for _ in range(MOST_WAVES if share.ranks.largest(len(new) < len(h)) else 0):
        edges = own(graph.matrix)[new]
        reached = (totals := edges @ share.joined(placed)) > 0
        if not share.ranks.largest(reached.any()):
            break
        mean = Product(share, edges[reached], 1 / totals[reached], np.ones(edges.shape[1]))
        h[new[reached]] = mean(h)
        placed[new[reached]], new = 1, new[~reached]
    return new
