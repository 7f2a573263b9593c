"""What edges and features tell about whether equal ids stand for the same nodes.

`old_numbers` holds, for every node of a graph, the number of the training node that has its id, or
UNKNOWN. Every process computes the same evidence, from the same samples.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgrl_dgl.features.host_graph import FeatureReader, HostGraph
from sgrl_dgl.matrices import NodeRows, sample_indices

SAMPLE_SIZE = 1024  # Of nodes, and of pairs.
REFERENCE_SIZE = 256  # The training nodes that show what chance gives.
LEADING_AXES = 3, 16  # A few large regions show in the first axes, and many small ones in more.
MAX_SHIFT = 8
PRIOR_PAIRS = 2  # A few pairs may vary little by chance, so random ones count as so many more.
SKETCH_BITS = 8
CHUNK_ROWS = 2**14
MIN_DEVIATION = 1e-3  # Keeps rounding from counting as evidence.


class Coordinates(NamedTuple):
    """Rows for the training nodes, in which linked nodes lie close."""

    rows: NodeRows
    block_starts: tuple[int, ...]  # Each block begins with the axes that tell regions apart.

    @property
    def scales(self) -> list[slice]:
        """Some ranges of columns, each of which may show the graph's regions best."""
        return [
            slice(start, start + count) for start in self.block_starts for count in LEADING_AXES
        ]


class EdgeEvidence(NamedTuple):
    """How close the stored rows of linked nodes lie, as mean cosines."""

    num_pairs: int
    num_edges: int  # Of those pairs. The others are two neighbours of a new node.
    closeness: np.ndarray  # For each of `Coordinates.scales`. Random training nodes have 0.
    excess: np.ndarray  # The same, less what the pairs' nodes have if they are paired at random.
    error: np.ndarray  # The standard error of both, by chance.
    # How many standard errors closer the pairs are than those a few rows on. Two graphs that both
    # link nearby numbers gain nothing here.
    z_score_of_detail: float

    @classmethod
    def measure(
        cls, graph: HostGraph, old_numbers: np.ndarray, coordinates: Coordinates
    ) -> "EdgeEvidence":
        """Compare a sample of the graph's links with the stored rows."""
        rng = np.random.default_rng(0)
        pairs, is_edge = _linked_pairs(graph, old_numbers, rng)
        if len(pairs) == 0:
            zeros = np.zeros(len(coordinates.scales))
            return cls(0, 0, zeros, zeros, zeros + math.inf, 0)
        rows = coordinates.rows
        reference = _fetch(rows, rng.integers(len(rows), size=(REFERENCE_SIZE, 2)))
        centre = reference.mean(axis=(0, 1))
        reference -= centre
        linked = _fetch(rows, pairs) - centre  # [pairs, 2, width]

        # Users and items lie on opposite sides, so there only two steps lead to a close node.
        siblings, _ = _linked_pairs(graph, old_numbers, rng, only_siblings=True)
        z_score = max(_detail(rows, some, centre, reference, rng) for some in (pairs, siblings))
        by_scale = [
            _closeness(linked[..., scale], reference[..., scale]) for scale in coordinates.scales
        ]
        closeness, excess, error = np.array(by_scale).T
        return cls(len(pairs), int(is_edge.sum()), closeness, excess, error, z_score)


def _detail(
    rows: NodeRows,
    pairs: np.ndarray,
    centre: np.ndarray,
    reference: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Return `EdgeEvidence.z_score_of_detail` for these pairs."""
    if len(pairs) == 0:
        return 0.0
    shifts = rng.choice([-1, 1], len(pairs)) * rng.integers(1, MAX_SHIFT + 1, len(pairs))
    shifted = (pairs + shifts[:, None]) % len(rows)
    gains = _cosines(_fetch(rows, pairs) - centre) - _cosines(_fetch(rows, shifted) - centre)
    variances = gains.var(), 2 * _cosines(reference).var()
    variance = np.average(variances, weights=[len(pairs), PRIOR_PAIRS])
    return float(gains.mean() / max(math.sqrt(variance), MIN_DEVIATION) * math.sqrt(len(pairs)))


def _closeness(linked: np.ndarray, reference: np.ndarray) -> tuple[float, float, float]:
    """Return the linked pairs' closeness, its excess, and their standard error."""
    closeness = _cosines(linked).mean()
    mean_direction = _unit(linked).mean(axis=(0, 1))
    deviation = max(_cosines(reference).std(), MIN_DEVIATION)
    return closeness, closeness - mean_direction @ mean_direction, deviation / len(linked) ** 0.5


def _linked_pairs(
    graph: HostGraph, old_numbers: np.ndarray, rng: np.random.Generator, only_siblings: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return distinct pairs of training nodes that an edge or a new node joins, and which of them
    an edge does. With `only_siblings`, each pair is two neighbours of one node."""
    is_linked = np.diff(graph.adjacency.indptr) > 0
    samples = []
    for is_eligible in old_numbers >= 0, old_numbers < 0:
        nodes = np.flatnonzero(is_eligible & is_linked)
        samples.append(nodes[sample_indices(len(nodes), SAMPLE_SIZE)])
    sample = np.concatenate(samples)
    rows, neighbours = graph.adjacency[sample].nonzero()
    entries = np.flatnonzero(old_numbers[neighbours] >= 0)
    entries = entries[np.argsort(rows[entries] + rng.random(len(entries)))]  # Shuffles each row.
    rows = rows[entries]
    ends = old_numbers[neighbours[entries]]

    starts = old_numbers[sample[rows]]
    is_edge = (starts >= 0) & (not only_siblings)
    follows_in_row = np.diff(rows, prepend=-1) == 0
    starts = np.where(is_edge, starts, np.roll(ends, 1))
    usable = np.flatnonzero(is_edge | follows_in_row)
    usable = usable[sample_indices(len(usable), 2 * SAMPLE_SIZE)]
    pairs = np.sort(np.column_stack([starts[usable], ends[usable]]), axis=1)
    _, distinct = np.unique(pairs, axis=0, return_index=True)
    distinct = distinct[sample_indices(len(distinct), SAMPLE_SIZE)]
    return pairs[distinct], is_edge[usable[distinct]]


def _fetch(rows: NodeRows, pairs: np.ndarray) -> np.ndarray:
    return rows[pairs].astype(np.float32)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def _cosines(pairs: np.ndarray) -> np.ndarray:
    units = _unit(pairs)
    return np.einsum("ij,ij->i", units[:, 0], units[:, 1])


class FeatureEvidence(NamedTuple):
    """How well nodes' features agree with their sketches."""

    agreement: float  # 1 for the same features, and 0 for those of random nodes.
    z_score: float


@dataclass(frozen=True, eq=False)
class FeatureSketches:
    """A byte for each training node: on which side of eight random planes its features lay."""

    planes: np.ndarray  # [F + 1, 8]: their normals, and then their offsets.
    sides: np.ndarray  # [N] uint8

    @classmethod
    def fit(cls, graph: HostGraph, read_features: FeatureReader) -> "FeatureSketches":
        width = read_features(np.arange(1)).shape[1]
        normals = np.random.default_rng(0).standard_normal((width, SKETCH_BITS), np.float32)
        chunks = np.array_split(np.arange(graph.num_local), math.ceil(graph.num_local / CHUNK_ROWS))
        heights = np.vstack([read_features(nodes) @ normals for nodes in chunks])
        offsets = graph.total(heights.sum(axis=0, dtype=np.float64)) / graph.num_nodes
        sides = graph.all_values(np.packbits(heights > offsets, axis=1)[:, 0])
        return cls(np.vstack([normals, offsets]).astype(np.float32), sides)

    def compare(
        self, graph: HostGraph, old_numbers: np.ndarray, read_features: FeatureReader
    ) -> FeatureEvidence | None:
        """Compare a sample of the nodes with their sketches. Return None if all are alike."""
        matched = np.flatnonzero(old_numbers >= 0)
        nodes = graph.to_local(matched[sample_indices(len(matched), SAMPLE_SIZE)])
        is_above = read_features(nodes) @ self.planes[:-1] > self.planes[-1]
        sides = np.packbits(is_above, axis=1)  # [nodes, 1]
        own = self.sides[old_numbers[graph.local_nodes][nodes], None]
        others = self.sides[sample_indices(len(self.sides), REFERENCE_SIZE)]

        by_chance = _count_bits(sides ^ others)  # [nodes, others]
        local_sums = _count_bits(sides ^ own).sum(), by_chance.mean(1).sum(), by_chance.var(1).sum()
        differing, expected, variance = graph.total(local_sums).tolist()
        if variance == 0:
            return None
        return FeatureEvidence(1 - differing / expected, (expected - differing) / variance**0.5)


def _count_bits(values: np.ndarray) -> np.ndarray:
    return np.unpackbits(values[..., None], axis=-1).sum(axis=-1)
