"""The views of a node that come from the edges alone, side by side."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.paper import Preprocessor
from sgrl_dgl.features.position import Position, Reader
from sgrl_dgl.features.role import Role
from sgrl_dgl.matrices import FeatureMatrix, to_dense
from sgrl_dgl.nn.neighbourhood import Neighbourhood


@dataclass(frozen=True, eq=False)
class Structure:
    weights: np.ndarray  # The length of a row of each view that it has: near, far and role.
    position: Position | None = None
    role: Role | None = None

    def rows(self, inputs: Inputs, graph: Neighbourhood, read: Reader | None) -> np.ndarray:
        views = self.position.views(inputs, graph, read) if self.position else []
        views += [self.role.view(inputs, graph)] if self.role else []
        for view, weight in zip(views, self.weights, strict=True):
            norms = view.norm(dim=1, keepdim=True)
            view.mul_(torch.where(norms > 1e-6, weight / norms, 0))
        return torch.cat([torch.empty(graph.share.size, 0), *views], 1).numpy()


@dataclass(frozen=True, eq=False)
class NoFeatures:
    """The encoders read the first `width` columns of the structure instead."""

    width: int

    def matched(self, inputs: Inputs) -> None:
        if inputs.features is not None and inputs.provenance is None:
            raise InputError("the model was fitted without features; pass the graph without them")
        if inputs.provenance is not None:
            warnings.warn("the model was fitted without features, and ignores these", stacklevel=2)


@dataclass(frozen=True, eq=False)
class Unchanged(Preprocessor):
    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        return features if isinstance(features, np.ndarray) else to_dense(features)
