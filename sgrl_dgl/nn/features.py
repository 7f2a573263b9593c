"""X as a factor of `Â @ X @ W`. Each form of X multiplies in the order that is cheapest for it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from sgrl_dgl import ops
from sgrl_dgl.matrices import FeatureMatrix, is_sparse
from sgrl_dgl.nn.aggregation import Aggregation
from sgrl_dgl.ops import dense
from sgrl_dgl.ops.plan import moved

Rows = Tensor | EllipsisType  # The output nodes that are wanted: some, or ALL.
ALL = ...


@dataclass(frozen=True)
class Product:
    """A matrix that is never formed: all that is known of it is `times(W)`."""

    times: Callable[[Tensor], Tensor]

    def __matmul__(self, weight: Tensor) -> Tensor:
        return self.times(weight)

    def __getitem__(self, rows: Rows) -> "Product":
        return Product(lambda weight: (self @ weight)[rows])

    def __rmatmul__(self, aggregation: Aggregation) -> "Product":
        return Product(lambda weight: aggregation(self @ weight))


class Features:
    """A dense X. Where it is constant, Â X is formed once."""

    def __init__(self, tensor: Tensor, constant: bool = False) -> None:
        self.tensor, self.shape, self.constant = tensor, tensor.shape, constant
        self._aggregated: dict[Aggregation, Features] = {}

    @staticmethod
    def from_array(x: Tensor | FeatureMatrix, like: Tensor) -> "Features":
        if not isinstance(x, np.ndarray | Tensor):
            if is_sparse(x):
                return SparseFeatures(ops.Adjacency(x).to(like.device), like)
            x = x.toarray()
        return Features(
            moved(torch.as_tensor(x).detach().to(like.dtype).contiguous(), like.device),
            constant=True,
        )

    def __matmul__(self, weight: Tensor) -> Tensor:
        return dense.linear(self.tensor, weight.T)

    def __getitem__(self, rows: Rows) -> "Features | Product":
        return Features(self.tensor[rows])

    def __rmatmul__(self, aggregation: Aggregation) -> "Features | Product":
        if not self.constant:
            return aggregation @ Product(self.__matmul__)
        if aggregation not in self._aggregated:
            self._aggregated[aggregation] = Features(aggregation(self.tensor), constant=True)
        return self._aggregated[aggregation]


class SparseFeatures(Features):
    def __init__(self, matrix: ops.Adjacency, like: Tensor) -> None:
        self.matrix, self.shape, self.like = matrix, torch.Size(matrix.shape), like

    @functools.cached_property
    def tensor(self) -> Tensor:  # type: ignore[override]
        out = self.like.new_empty(self.shape)
        for start in range(0, self.shape[1], 512):
            some = out[:, start : start + 512]
            picks = out.new_zeros(self.shape[1], some.shape[1])
            picks[start : start + 512].fill_diagonal_(1)
            some.copy_(self @ picks)
        return out

    def __matmul__(self, weight: Tensor) -> Tensor:
        return ops.propagate(self.matrix, dense.working(weight))

    def __getitem__(self, rows: Rows) -> Product:
        return Product(self.__matmul__)[rows]

    def __rmatmul__(self, aggregation: Aggregation) -> Product:
        return Product(lambda weight: aggregation(dense.working(weight), first=self.matrix))


class AlteredFeatures(SparseFeatures):
    """X with its rows reordered and its columns scaled, without a copy."""

    def __init__(self, original: Features, order: Rows = ALL, keep: Tensor | None = None) -> None:
        self.original, self.shape, self.order, self.keep = original, original.shape, order, keep

    @property
    def tensor(self) -> Tensor:  # type: ignore[override]
        x = self.original.tensor[self.order]
        return x if self.keep is None else x * self.keep

    def __matmul__(self, weight: Tensor) -> Tensor:
        weight = weight if self.keep is None else weight * self.keep[:, None]
        return (self.original @ weight)[self.order]

    def __rmatmul__(self, aggregation: Aggregation) -> Product:
        return aggregation @ Product(self.__matmul__)


class FeatureTensor(Tensor):
    """`Features` as a tensor for any module. A sparse X becomes dense only if a module reads it."""

    features: Features

    def __new__(cls, features: Features, like: Tensor) -> "FeatureTensor":
        tensor = like.new_zeros(()).expand(features.shape).as_subclass(cls)
        tensor.features = features
        return tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(cls, lambda x: x.features.tensor, (args, kwargs or {}))
        return func(*args, **kwargs)
