"""The members that read the known labels of a node's neighbours, and of theirs."""

from dataclasses import dataclass

import numpy as np

from sgrl_dgl.features.views.ids import UNKNOWN, first_positions, hash_ids
from sgrl_dgl.storage import State
from sgrl_dgl.tasks.blend.table import neighbour_means
from sgrl_dgl.tasks.probe import l2_normalise
from sgrl_dgl.training.model_graph import ModelGraph

MEMBERS = "labels_1", "labels_2", "filled_1", "filled_2"
MAX_VALUES = 2**26  # Nodes times outputs. A few such matrices are held in memory.
MAX_OUTPUTS = 256
SKETCH_WIDTH = 32
MIN_COSINE = 0.5  # Between the sketches of a node then and now, if it is the same node.


def neighbour_outputs(
    graph: ModelGraph, predicted: np.ndarray, known_rows: np.ndarray, known_targets: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each of the MEMBERS' outputs for the local nodes, as [local nodes, C].

    `predicted` is what the linear member expects of each local node's targets. The local nodes
    `known_rows` have the `known_targets`. Both have the targets' mean taken off, so a node that
    knows nothing sends 0. No node's output depends on its own label.
    """
    labels = np.zeros(predicted.shape, np.float32)
    labels[known_rows] = known_targets
    filled = predicted.astype(np.float32)
    filled[known_rows] = known_targets

    outputs = {"labels_1": neighbour_means(graph, labels)}
    outputs["labels_2"] = neighbour_means(graph, outputs["labels_1"])
    outputs["filled_1"] = neighbour_means(graph, filled)
    outputs["filled_2"] = neighbour_means(graph, outputs["filled_1"])

    # Two hops also lead back to where they began.
    returning = _return_probabilities(graph, known_rows)[:, None]
    outputs["labels_2"][known_rows] -= returning * known_targets
    outputs["filled_2"][known_rows] -= returning * (known_targets - predicted[known_rows])
    return outputs


def _return_probabilities(graph: ModelGraph, local_rows: np.ndarray) -> np.ndarray:
    """Return the chance that a random walk from each of these nodes is back after two steps."""
    edges, row_scale, _ = graph.aggregation_matrix("mean", local_rows)
    inverse_degrees = 1 / np.where(graph.degrees > 0, graph.degrees, 1)
    return row_scale * (edges.astype(np.float64).power(2) @ inverse_degrees)


@dataclass(frozen=True, eq=False)
class KnownLabels:
    """The labels that a blend was fitted on, and what it takes to find their nodes in any graph.

    Ids alone won't do, since unrelated graphs often number their nodes alike. A sketch of each
    node's embedding tells whether the id still stands for it.
    """

    id_hashes: np.ndarray  # [n]
    targets: np.ndarray  # [n, C]
    centre: np.ndarray  # [d]
    projection: np.ndarray  # [d, SKETCH_WIDTH]
    sketches: np.ndarray  # [n, SKETCH_WIDTH]

    @classmethod
    def of_rows(
        cls, id_hashes: np.ndarray, targets: np.ndarray, rows: np.ndarray, centre: np.ndarray
    ) -> "KnownLabels":
        """Return the labels of the nodes with these L2-normalised embeddings."""
        rng = np.random.default_rng(0)
        projection = rng.standard_normal((rows.shape[1], SKETCH_WIDTH), np.float32)
        sketches = _sketch(rows, centre, projection).astype(np.float16)
        return cls(id_hashes, targets, centre, projection, sketches)

    def find(self, graph: ModelGraph, local_z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the local nodes whose labels are known, and their targets."""
        positions = first_positions(self.id_hashes, hash_ids(graph)[graph.local_nodes])
        rows = np.flatnonzero(positions != UNKNOWN)
        is_same = np.zeros(len(rows), bool)
        if len(rows):
            sketches = _sketch(l2_normalise(local_z[rows]), self.centre, self.projection)
            is_same = (sketches * self.sketches[positions[rows]]).sum(axis=1) > MIN_COSINE
        num_same, num_found = graph.total([is_same.sum(), len(rows)])
        if 2 * num_same <= num_found:  # It is another graph, so even those are alike by chance.
            is_same[:] = False
        return rows[is_same], self.targets[positions[rows[is_same]]]

    def state_dict(self) -> State:
        return {
            "id_hashes": self.id_hashes,
            "targets": self.targets,
            "centre": self.centre,
            "projection": self.projection,
            "sketches": self.sketches,
        }

    @classmethod
    def from_state_dict(cls, state: State) -> "KnownLabels":
        sketching = state["centre"], state["projection"], state["sketches"]
        return cls(state["id_hashes"], state["targets"], *sketching)


def _sketch(rows: np.ndarray, centre: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return l2_normalise(rows @ projection - centre @ projection)
