"""Turns noise into positions, by spreading it over the graph. docs/method.md gives the steps."""

import functools
import itertools
import math

import numpy as np
import torch
from torch import Tensor

from sgrl_dgl.distributed.product import ShardedProduct
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.ops import dense

NEAR_HOPS = 3
FAR_ROUNDS = 3
FAR_HOPS_PER_ROUND = 7
MOMENTUM = 0.6
# Each axis is divided by its variance to this power, so that none swamps the rest.
WHITENING_POWER = 0.15
# If one hop leaves less of the positions' length than this, the graph is nearly random.
MIN_GAIN_FOR_MOMENTUM = 0.4

# Whitening costs the square of the width, so wider positions are made of independent tiles.
MAX_TILE_WIDTH = 1024
TILE_SEED_STEP = 1_000_003  # No tile shares its noise with a run of a nearby seed.
WALK_COLUMNS = 64  # Walked at a time. Fewer take less memory, and more share a pass over the edges.
NOISE_CHUNK_ROWS = 2**14
CHUNK_ROWS = 2**12  # So many stay in the cache while they are whitened.
FLOATS_PER_CACHE_LINE = 16


class Diffusion:
    """Computes positions for the local nodes. Every matrix here has a row for each of them.

    `sample` are some local nodes that have edges. Means and axes are measured on the sample.
    The rows stay on the graph's `hop_device`. The host draws the noise and finds the axes, so that
    every device gives the same positions, up to rounding.
    """

    def __init__(self, graph: HostGraph, sample: np.ndarray) -> None:
        self.graph = graph
        self.sample = sample
        degrees = graph.degrees[graph.local_nodes] + 1  # Of A + I.
        self.degrees = torch.from_numpy(degrees).float()[:, None].to(graph.hop_device)

    def positions(self, near_width: int, far_width: int, seed: int) -> Tensor:
        """Return the near positions followed by the far ones, in float16 on the host."""
        positions = torch.zeros(self.graph.num_local, near_width + far_width, dtype=torch.float16)
        near, far = positions.split([near_width, far_width], dim=1)
        num_tiles = math.ceil(near_width / MAX_TILE_WIDTH)
        tiles = zip(near.tensor_split(num_tiles, 1), far.tensor_split(num_tiles, 1), strict=True)
        for number, (near_tile, far_tile) in enumerate(tiles):
            self._fill(near_tile, far_tile, seed + number * TILE_SEED_STEP)
        return positions

    def _fill(self, near: Tensor, far: Tensor, seed: int) -> None:
        """Write near and far positions that come from one draw of noise."""
        near_width, far_width = near.shape[1], far.shape[1]
        h = self._near(self._noise(near_width, seed).to(self.graph.hop_device))
        near[:] = h[:, :near_width]
        if far_width:
            h = _pad(h[:, :far_width])  # The far scale starts from the near one's leading axes.
            self._far(h)
            far[:] = h[:, :far_width]

    def _near(self, h: Tensor) -> Tensor:
        """Move toward the leading eigenvectors of D^-1/6 (A + I) D^-1/6.

        With D^-1/2, as in Â, every small component would lead.
        """
        scale = self.degrees ** (1 / 3)
        for _ in range(NEAR_HOPS):
            h = self.graph.propagate(h.mul_(scale)).mul_(scale)
        h = _normalise_rows(self._whiten(h))
        return _normalise_rows(self.graph.propagate(h))

    def _far(self, h: Tensor) -> None:
        """Run a lazy random walk, and whiten after each round, in place."""
        for _ in range(FAR_ROUNDS):
            h.mul_(self.degrees**0.5)  # Â acts on these rows as D⁻¹ (A + I) does on h.
            gain = self._norm(self._hop_to_sample(h)) / self._norm(h[self.sample])
            for columns in h.split(WALK_COLUMNS, dim=1):
                walked = self._walk(columns.contiguous(), gain >= MIN_GAIN_FOR_MOMENTUM)
                torch.mul(walked, self.degrees**-0.5, out=columns)
            _normalise_rows(self._whiten(h))

    def _hop_to_sample(self, h: Tensor) -> Tensor:
        """Return the sample's rows of Â h."""
        if h.is_cpu:
            return self._sample_product(h)
        return self.graph.propagate(h)[self.sample]  # A GPU holds only the whole of Â.

    @functools.cached_property
    def _sample_product(self) -> ShardedProduct:
        return self.graph.product(self.graph.aggregation_matrix("gcn", self.sample))

    def _walk(self, h: Tensor, with_momentum: bool) -> Tensor:
        """Return h after one round's hops, up to a constant factor.

        With momentum a few hops go as far as many, but it tells apart only what fades slowly.
        """
        if not with_momentum:
            return self.graph.propagate(h, FAR_HOPS_PER_ROUND + 2)
        # A step is h ← rate · (Â h + h) - MOMENTUM · previous. Dividing the k-th h by rate^k saves
        # a pass over the rows.
        rate = (1 + MOMENTUM) / 2
        previous = h
        h = self.graph.tcm(h).sub_(previous, alpha=MOMENTUM / rate)
        for _ in range(FAR_HOPS_PER_ROUND - 1):
            previous, h = h, self.graph.tcm(h).sub_(previous, alpha=MOMENTUM / rate**2)
        del previous
        return self.graph.propagate(h, 2)  # Momentum leaves ripples, which this smooths.

    def _whiten(self, h: Tensor) -> Tensor:
        """Centre h, rotate it to its principal axes, the leading first, and even those out.

        It overwrites h.
        """
        rows = self.graph.gather(h[self.sample].cpu().numpy())
        transform = self.graph.on_main(lambda: _whitening_transform(rows))
        mean, axes = (torch.from_numpy(array).to(h.device) for array in transform)
        for chunk in h.split(CHUNK_ROWS):
            chunk.copy_(dense.linear(chunk.sub_(mean), axes))
        return h

    def _norm(self, local_rows: Tensor) -> float:
        """Return the norm of all processes' rows together."""
        local_squares = local_rows.double().square().sum()
        return math.sqrt(self.graph.total([float(local_squares)])[0] + 1e-300)

    def _noise(self, width: int, seed: int) -> Tensor:
        """Return the local rows of one random matrix, however the nodes are divided."""
        graph = self.graph
        generator = torch.Generator().manual_seed(seed % 2**63)
        h = _pad(torch.zeros(1, width).expand(graph.num_local, -1))
        # The last chunk takes the remainder too, since torch draws short tensors differently.
        starts = range(0, max(1, graph.num_nodes - NOISE_CHUNK_ROWS), NOISE_CHUNK_ROWS)
        for start, stop in itertools.pairwise([*starts, graph.num_nodes]):
            if start >= graph.local_nodes.stop:
                break
            chunk = torch.empty(stop - start, width).normal_(generator=generator)
            first = graph.local_nodes.start
            chunk = chunk[max(0, first - start) : graph.local_nodes.stop - start]
            first_row = max(0, start - first)
            h[first_row : first_row + len(chunk), :width] = chunk
        return h


def _whitening_transform(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' mean, [d], and their scaled principal axes, one a row, [d, d]."""
    rows = torch.from_numpy(sample).double()
    mean = rows.mean(0)
    variances, axes = torch.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
    variances = variances.flip(0)
    axes = axes.flip(1)
    axes = axes * torch.where(axes.sum(0) < 0, -1, 1)  # An eigenvector's sign is arbitrary.
    above_rounding = variances > 1e-9 * rows.square().sum(1).mean()
    axes = axes * torch.where(above_rounding, variances**-WHITENING_POWER, 0)
    return mean.float().numpy(), axes.T.float().contiguous().numpy()


def _pad(h: Tensor) -> Tensor:
    """Add zeros up to whole cache lines, which a large graph gathers a quarter faster."""
    num_rows, width = h.shape
    padded_width = math.ceil(width / FLOATS_PER_CACHE_LINE) * FLOATS_PER_CACHE_LINE
    padded = dense.empty(h, num_rows, padded_width)
    padded[:, :width] = h
    padded[:, width:] = 0
    return padded


def _normalise_rows(h: Tensor) -> Tensor:
    """Scale each row to unit length, in place."""
    return h.div_(h.norm(dim=1, keepdim=True).clamp_min(1e-12))
