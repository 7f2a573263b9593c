"""Draws the batches of sampled training."""

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from sgrl_dgl.errors import InputError
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.preprocessing import Preprocessor
from sgrl_dgl.matrices import NodeRows
from sgrl_dgl.messages import arg
from sgrl_dgl.nn.batch import SampledBatch
from sgrl_dgl.nn.neighbourhood import Block
from sgrl_dgl.training.method import Method
from sgrl_dgl.training.settings import EVERY_NEIGHBOUR, Settings

NEIGHBOUR_STREAM = 1  # Ends the seed of the neighbours' draws, to keep them apart from all others.


class NeighbourSampler:
    """Cuts blocks out of a graph, in a time that does not depend on the graph's size."""

    def __init__(self, graph: HostGraph, like: Tensor) -> None:
        self.graph = graph
        self.like = like
        self.num_neighbours = np.diff(graph.adjacency.indptr)
        # For each node, its position among the inputs of the block that is being made.
        self._input_position = np.empty(graph.num_nodes, np.int32)

    def sample_blocks(
        self, outputs: np.ndarray, fanouts: tuple[int, ...], *seed: int
    ) -> tuple[list[Block], np.ndarray]:
        """Return one block for each fanout, from the input to the output; and the input nodes."""
        blocks: list[Block] = []
        rng = np.random.default_rng(seed)
        nodes = outputs
        for fanout in reversed(fanouts):
            block, nodes = self._sample_block(nodes, fanout, rng)
            blocks.insert(0, block)
        return blocks, nodes

    def _sample_block(
        self, outputs: np.ndarray, fanout: int, rng: np.random.Generator
    ) -> tuple[Block, np.ndarray]:
        """Return the block into these distinct nodes, and its input nodes."""
        adjacency = self.graph.adjacency
        num_available = self.num_neighbours[outputs]
        num_drawn = num_available
        if fanout != EVERY_NEIGHBOUR:
            num_drawn = num_available.clip(max=min(fanout, num_available.max()))

        # Which of its node's edges each drawn edge is: all of them in order, unless there are more.
        indptr = np.concatenate([[0], num_drawn.cumsum()])
        edge_numbers = np.arange(indptr[-1]) - np.repeat(indptr[:-1], num_drawn)
        has_more = num_available > num_drawn
        if has_more.any():
            choices = choose_without_replacement(num_available[has_more], fanout, rng)
            edge_numbers[np.repeat(has_more, num_drawn)] = choices.ravel()
        entries = np.repeat(adjacency.indptr[outputs], num_drawn) + edge_numbers
        neighbours = adjacency.indices[entries]

        inputs = self._number_inputs(outputs, neighbours)
        columns = self._input_position[neighbours]
        shape = len(outputs), len(inputs)
        matrix = sp.csr_array((adjacency.data[entries], columns, indptr.astype(np.int32)), shape)
        matrix.sort_indices()
        drawn_fraction = np.maximum(num_drawn, 1) / np.maximum(num_available, 1)
        return Block(matrix, drawn_fraction, self.graph.degrees[inputs], self.like), inputs

    def _number_inputs(self, outputs: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """Return the outputs followed by the other neighbours, and record each one's position."""
        position = self._input_position
        position[neighbours] = -1
        position[outputs] = 0
        others = np.sort(neighbours[position[neighbours] < 0])
        distinct_others = others[np.diff(others, prepend=-1) > 0]
        inputs = np.concatenate([outputs, distinct_others])
        position[inputs] = np.arange(len(inputs))
        return inputs


def choose_without_replacement(
    sizes: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """For each size, draw `count` distinct numbers below it, by Floyd's algorithm.

    DGL's sampler would do, but its generator is the caller's, and is seeded by the thread's number.
    """
    chosen = np.empty((len(sizes), count), np.int64)
    for j in range(count):
        highest = sizes - count + j
        pick = rng.integers(highest + 1)
        is_taken = (chosen[:, :j] == pick[:, None]).any(axis=1)
        chosen[:, j] = np.where(is_taken, highest, pick)
    return chosen


class SampledBatches:
    """The batch of each step. It follows from the seed, so a resumed run draws the same ones."""

    def __init__(
        self,
        method: type[Method],
        settings: Settings,
        sampler: NeighbourSampler,
        features: NodeRows,
        preprocessor: Preprocessor,
    ) -> None:
        self.settings = settings
        self.sampler = sampler
        self.graph = sampler.graph
        self.features = features
        self.preprocessor = preprocessor
        self.epochs_per_batch = method.EPOCHS_PER_BATCH
        self.steps_per_epoch = method.steps_per_epoch(settings, self.graph.num_nodes)
        # Each cache keeps only its latest entry.
        self._nodes_by_epoch: dict[int, list[np.ndarray]] = {}
        self._batch_by_step: dict[tuple[int, int], SampledBatch] = {}

        smallest = min(self.output_nodes(0), key=len)
        if self.graph.any(len(self.graph.batch_part(smallest).nodes) == 0):
            raise InputError(
                f"a batch of {len(smallest)} nodes can't be shared among so many ranks; "
                f"raise {arg('batch_size')}, or use fewer ranks"
            )

    def output_nodes(self, epoch: int) -> list[np.ndarray]:
        """Return each step's nodes. Their numbers differ by at most one, so no batch is small."""
        if epoch not in self._nodes_by_epoch:
            assert self.settings.batch_size is not None
            num_nodes = self.graph.num_nodes
            count = min(num_nodes, self.steps_per_epoch * self.settings.batch_size)
            rng = np.random.default_rng([self.settings.seed, epoch])
            nodes = rng.choice(num_nodes, count, replace=False)
            self._nodes_by_epoch = {epoch: np.array_split(nodes, self.steps_per_epoch)}
        return self._nodes_by_epoch[epoch]

    def batch(self, epoch: int, step: int) -> SampledBatch:
        key = epoch // self.epochs_per_batch, step
        if key not in self._batch_by_step:
            self._batch_by_step = {key: self._draw(*key)}
        return self._batch_by_step[key]

    def _draw(self, epoch: int, step: int) -> SampledBatch:
        settings = self.settings
        assert settings.fanout is not None
        part = self.graph.batch_part(self.output_nodes(epoch)[step])
        seed = settings.seed, epoch, step, part.number, NEIGHBOUR_STREAM
        blocks, inputs = self.sampler.sample_blocks(part.nodes, settings.fanout, *seed)
        x = self.preprocessor.transform(self.features[inputs])
        return SampledBatch.from_blocks(
            blocks, x, part.nodes, settings.layers, settings.hops, part.average
        )
