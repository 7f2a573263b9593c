"""A fitted blend, which gives the logits of any graph's nodes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sgrl_dgl import storage
from sgrl_dgl.matrices import row_slices
from sgrl_dgl.tasks.blend import neighbours, table
from sgrl_dgl.tasks.blend.heads import activate
from sgrl_dgl.tasks.blend.kernel import KernelRidge
from sgrl_dgl.tasks.blend.neighbours import KnownLabels
from sgrl_dgl.tasks.blend.trees import BoostedTrees
from sgrl_dgl.tasks.blend.weights import BlendWeights
from sgrl_dgl.tasks.probe import Probe, l2_normalise
from sgrl_dgl.training.model_graph import ModelGraph


@dataclass(frozen=True, eq=False)
class Blend:
    """The weights, and all members but the linear one, which the `Classifier` holds."""

    weights: BlendWeights
    prior: np.ndarray  # [C]: the linear member's output is its logits less these.
    kernel: KernelRidge
    trees: BoostedTrees | None
    tree_features: np.ndarray  # The features in the trees' table.
    known: KnownLabels | None

    def logits(
        self, linear: Probe, task: str, local_z: np.ndarray, graph: ModelGraph
    ) -> Iterator[np.ndarray]:
        """Return the local nodes' logits in chunks. The work across processes is done at once."""
        from_graph = {}
        if self.known is not None:
            mean = self.known.targets.mean(axis=0, dtype=np.float64)
            rows, targets = self.known.find(graph, local_z)
            (predicted,) = linear_predictions([linear], task, local_z)
            from_graph = neighbours.neighbour_outputs(graph, predicted - mean, rows, targets - mean)
        tree_table = None if self.trees is None else table.local_table(graph, self.tree_features)

        def of_chunk(chunk: slice) -> np.ndarray:
            rows = l2_normalise(local_z[chunk])
            outputs = {name: values[chunk] for name, values in from_graph.items()}
            outputs["linear"] = linear.logits(rows) - self.prior
            outputs["kernel"] = self.kernel.outputs(rows)
            if self.trees is not None and tree_table is not None:
                outputs["trees"] = self.trees.outputs(tree_table[chunk])
            return self.weights.logits(outputs)

        return map(of_chunk, row_slices(local_z))

    def state_dict(self) -> storage.State:
        state: storage.State = {
            "members": self.weights.of_member,
            "bias": self.weights.bias,
            "prior": self.prior,
            "tree_features": self.tree_features,
        }
        for name, member in ("kernel", self.kernel), ("trees", self.trees), ("known", self.known):
            if member is not None:
                state |= storage.nest(name, member.state_dict())
        return state

    @classmethod
    def from_state_dict(cls, state: storage.State) -> "Blend":
        trees = None
        if "trees" in state:
            trees = BoostedTrees.from_state_dict(storage.unnest("trees", state))
        known = None
        if "known" in state:
            known = KnownLabels.from_state_dict(storage.unnest("known", state))
        weights = BlendWeights(state["members"], state["bias"])
        kernel = KernelRidge.from_state_dict(storage.unnest("kernel", state))
        return cls(weights, state["prior"], kernel, trees, state["tree_features"], known)


def linear_predictions(probes: list[Probe], task: str, local_z: np.ndarray) -> list[np.ndarray]:
    """Return each probe's [local nodes, C] expected targets, from one pass over the embeddings."""
    shape = len(local_z), len(probes[0].intercept)
    predictions = [np.empty(shape, np.float32) for _ in probes]
    for chunk in row_slices(local_z):
        rows = l2_normalise(local_z[chunk])
        for probe, predicted in zip(probes, predictions, strict=True):
            predicted[chunk] = activate(probe.logits(rows), task)
    return predictions
