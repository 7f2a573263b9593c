"""The feature matrix X as a factor of Â X W, multiplied in the order that is cheapest for it.

Every layer is written as one expression, whatever form X has:

    (graph.gcn @ x)[rows] @ weight

`graph.gcn` is an `Aggregation`, which stands for Â, and `x` is a `Features`. An aggregation has no
`@` of its own, so Python calls `x.__rmatmul__(graph.gcn)`, and the class of `x` chooses the order:

    x                        what is computed          why
    ----------------------   -----------------------   ------------------------------------------
    Features, constant       (Â X)[rows] W             Â X is computed once, for all epochs.
    Features, not constant   (Â (X W))[rows]           X is a layer's output, new at each step.
    SeldomReadFeatures       (Â[rows] X) W             A huge graph's steps read few of the rows.
    SparseFeatures           (Â (X W))[rows]           X W is cheap, and Â X would be denser.
    AlteredFeatures          (Â (X W')[order])[rows]   W' is W with the rows of X's masked columns
                                                       zeroed, so X is never copied.

For a constant, dense X, `graph.gcn @ x` is another `Features`. Otherwise it is a `LazyProduct`,
which computes nothing until it meets the weight. The result of `@ weight` is an ordinary tensor.

Here Â swaps two nodes, the second node is wanted, and W adds up the columns:

>>> import scipy.sparse as sp
>>> import torch
>>> from sgrl_dgl import ops
>>> from sgrl_dgl.nn.aggregation import KernelAggregation
>>> swap = KernelAggregation(ops.Adjacency(sp.csr_array([[0.0, 1.0], [1.0, 0.0]])))
>>> values = torch.tensor([[1.0, 2.0], [30.0, 40.0]])
>>> rows = torch.tensor([1])
>>> weight = torch.ones(2, 1)
>>> constant = Features(values, constant=True)
>>> sparse = SparseFeatures(ops.Adjacency(sp.csr_array(values.numpy())), like=values)
>>> masked = AlteredFeatures(sparse, keep=torch.tensor([1.0, 0.0]))
>>> for x in (constant, sparse, masked):
...     aggregated = swap @ x
...     print(type(aggregated).__name__, aggregated[rows] @ weight)
Features tensor([[3.]])
LazyProduct tensor([[3.]])
LazyProduct tensor([[1.]])
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from sgrl_dgl import ops
from sgrl_dgl.matrices import FeatureMatrix, is_sparse
from sgrl_dgl.nn.aggregation import Aggregation
from sgrl_dgl.ops import dense
from sgrl_dgl.ops.plan import to_device

Rows = Tensor | EllipsisType  # A selection of rows: their numbers, or ALL.
ALL = ...

DENSIFY_COLUMNS = 512  # How many columns of sparse features are made dense at a time.


@dataclass(frozen=True)
class LazyProduct:
    """A matrix M that is never formed. All that is known of it is how to compute M W."""

    multiply: Callable[[Tensor], Tensor]  # W ↦ M W

    def __matmul__(self, weight: Tensor) -> Tensor:
        """Compute M W."""
        return self.multiply(weight)

    def __getitem__(self, rows: Rows) -> "LazyProduct":
        """Return M[rows], to be evaluated as (M W)[rows]."""
        return LazyProduct(lambda weight: self.multiply(weight)[rows])

    def __rmatmul__(self, aggregation: Aggregation) -> "LazyProduct":
        """Return Â M, to be evaluated as Â (M W)."""
        return LazyProduct(lambda weight: aggregation(self.multiply(weight)))


class Features:
    """A dense X, of shape [nodes, columns]. If it is `constant`, Â X is computed only once."""

    def __init__(self, tensor: Tensor, constant: bool = False) -> None:
        self.tensor = tensor
        self.shape = tensor.shape
        self.constant = constant
        self._aggregated: dict[Aggregation, Features] = {}

    @staticmethod
    def from_array(x: Tensor | FeatureMatrix, like: Tensor) -> "Features":
        """Return constant features with `like`'s dtype and device, kept sparse if that pays."""
        if not isinstance(x, np.ndarray | Tensor):
            if is_sparse(x):
                return SparseFeatures(ops.Adjacency(x).to(like.device), like)
            x = x.toarray()
        tensor = torch.as_tensor(x).detach().to(like.dtype)
        if tensor.stride(1) != 1:  # A range of another matrix's columns needs no copy.
            tensor = tensor.contiguous()
        return Features(to_device(tensor, like.device), constant=True)

    def __matmul__(self, weight: Tensor) -> Tensor:
        """Compute X W."""
        return dense.linear(self.tensor, weight.T)

    def __getitem__(self, rows: Rows) -> "Features | LazyProduct":
        """Return X[rows]."""
        return Features(self.tensor[rows])

    def __rmatmul__(self, aggregation: Aggregation) -> "Features | LazyProduct":
        """Return Â X: computed and cached if X is constant, and otherwise lazy."""
        if not self.constant:
            return aggregation @ self._lazy()
        if aggregation not in self._aggregated:
            self._aggregated[aggregation] = Features(aggregation(self.tensor), constant=True)
        return self._aggregated[aggregation]

    def _lazy(self) -> LazyProduct:
        """Return X as a `LazyProduct`, so that X W is computed before anything else."""
        return LazyProduct(self.__matmul__)


class SeldomReadFeatures(Features):
    """A constant X, of whose Â X so few rows are read that they are best computed as they are.

    `gcn` is the aggregation for Â, and `gcn_rows` maps (X, rows) to (Â X)[rows].
    """

    def __init__(
        self, original: Features, gcn: Aggregation, gcn_rows: Callable[[Tensor, Tensor], Tensor]
    ) -> None:
        super().__init__(original.tensor, constant=True)
        self.original = original
        self.gcn = gcn
        self.gcn_rows = gcn_rows

    def __rmatmul__(self, aggregation: Aggregation) -> "Features | LazyProduct":
        """Return Â X without computing it. Any other aggregation is computed whole."""
        if aggregation is not self.gcn:
            return aggregation @ self.original
        return _RowsOnDemand(self)


class _RowsOnDemand(Features):
    """Â X for a `SeldomReadFeatures`. It is computed whole only if all of it is read."""

    def __init__(self, x: SeldomReadFeatures) -> None:
        self.x = x
        self.shape = x.shape
        self.constant = False

    @property
    def tensor(self) -> Tensor:  # type: ignore[override]
        whole = self.x.gcn @ self.x.original
        assert isinstance(whole, Features)
        return whole.tensor

    def __getitem__(self, rows: Rows) -> Features:
        if not isinstance(rows, Tensor):
            return Features(self.tensor)
        return Features(self.x.gcn_rows(self.x.tensor, rows))


class SparseFeatures(Features):
    """A sparse X, which multiplies the weight through the sparse kernel."""

    def __init__(self, matrix: ops.Adjacency, like: Tensor) -> None:
        self.matrix = matrix
        self.shape = torch.Size(matrix.shape)
        self.like = like

    @functools.cached_property
    def tensor(self) -> Tensor:  # type: ignore[override]
        """X as a dense tensor, computed as X I, a few columns of the identity at a time."""
        out = self.like.new_empty(self.shape)
        for start in range(0, self.shape[1], DENSIFY_COLUMNS):
            columns = slice(start, start + DENSIFY_COLUMNS)
            out_columns = out[:, columns]
            identity_columns = out.new_zeros(self.shape[1], out_columns.shape[1])
            identity_columns[columns].fill_diagonal_(1)
            out_columns.copy_(self @ identity_columns)
        return out

    def __matmul__(self, weight: Tensor) -> Tensor:
        """Compute X W."""
        return ops.propagate(self.matrix, dense.to_working_dtype(weight))

    def __getitem__(self, rows: Rows) -> LazyProduct:
        """Return X[rows], to be evaluated as (X W)[rows]."""
        return self._lazy()[rows]

    def __rmatmul__(self, aggregation: Aggregation) -> LazyProduct:
        """Return Â X. The aggregation computes X W itself, so that it need not hold all of it."""

        def multiply(weight: Tensor) -> Tensor:
            return aggregation(dense.to_working_dtype(weight), sparse_factor=self.matrix)

        return LazyProduct(multiply)


class AlteredFeatures(Features):
    """X[order] · diag(keep): other features with their rows reordered and their columns scaled.

    They are not copied. The scales go on the weight's rows, and the order on the product's.
    """

    def __init__(self, original: Features, order: Rows = ALL, keep: Tensor | None = None) -> None:
        self.original = original
        self.shape = original.shape
        self.order = order
        self.keep = keep  # [columns]: 1 to keep a column, and 0 to mask it.

    @property
    def tensor(self) -> Tensor:  # type: ignore[override]
        """The altered features as a dense tensor."""
        x = self.original.tensor[self.order]
        if self.keep is None:
            return x
        return x * self.keep

    def __matmul__(self, weight: Tensor) -> Tensor:
        """Compute the product as (X · (diag(keep) W))[order]."""
        if self.keep is not None:
            weight = weight * self.keep[:, None]
        return (self.original @ weight)[self.order]

    def __getitem__(self, rows: Rows) -> LazyProduct:
        """Return some rows, to be taken after the product with the weight."""
        return self._lazy()[rows]

    def __rmatmul__(self, aggregation: Aggregation) -> LazyProduct:
        """Return the aggregation, to be applied after the product with the weight."""
        return aggregation @ self._lazy()


class FeatureTensor(Tensor):
    """`Features` in the guise of a tensor, so that any module can take them.

    It holds no data of its own. Our encoders unwrap it, and any torch function that is given it
    gets the dense X instead. So a sparse X becomes dense only if a module reads it.
    """

    features: Features

    def __new__(cls, features: Features, like: Tensor) -> "FeatureTensor":
        tensor = like.new_zeros(()).expand(features.shape).as_subclass(cls)
        tensor.features = features
        return tensor

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        """Call `func` with each `FeatureTensor` among its arguments replaced by the dense X."""
        dense_args, dense_kwargs = tree_map_only(
            cls, lambda wrapper: wrapper.features.tensor, (args, kwargs or {})
        )
        return func(*dense_args, **dense_kwargs)
