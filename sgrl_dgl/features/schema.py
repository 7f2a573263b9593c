"""The feature columns that a model was fitted on, and the matching of new ones to them."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.matrices import FeatureMatrix

MANY_ROWLESS = 0.05


@dataclass(frozen=True, eq=False)
class Schema:
    names: list[str] | None
    fill: np.ndarray  # [F]: what stands in an empty cell. The training median, or 0 for a count.

    @classmethod
    def fit(cls, inputs: Inputs, seed: int) -> "Schema":
        fill = inputs.provenance.fill if inputs.provenance else np.zeros(inputs.sizes[2])
        return cls(inputs.feature_names, fill)

    def matched(self, inputs: Inputs) -> FeatureMatrix:
        """The new features, in the model's columns and with the model's values in their gaps."""
        x, provenance = inputs.features, inputs.provenance
        if x is None:
            raise InputError("the model was fitted with features; pass this graph's features too")
        known = self.names or [str(i) for i in range(len(self.fill))]
        names = inputs.feature_names
        if names is None or (self.names is None and not set(names) <= set(known)):
            if x.shape[1] != len(known):
                raise InputError(
                    f"the model was fitted on {len(known)} features a node, but got {x.shape[1]}; "
                    "pass the same columns in the same order"
                )
            if names is not None:
                _warn("the model was fitted without feature names, so they are matched by position")
            names = known
        places = pd.Index(known).get_indexer(names)
        self._report(known, names, places)
        if provenance is not None:
            if len(provenance.rowless) > MANY_ROWLESS * x.shape[0]:
                _warn(
                    f"{len(provenance.rowless):,} of {x.shape[0]:,} nodes have no feature row. A "
                    "node's vector depends on its neighbours' features, so include their rows too"
                )
            x = _with_gaps_filled(x, provenance.gaps, np.where(places >= 0, self.fill[places], 0))
        if names == known:
            return x
        seen = np.flatnonzero(places >= 0)
        picks = np.ones(len(seen)), (seen, places[seen])
        return x @ sp.csr_array(picks, (len(names), len(known)))

    def _report(self, known: list[str], names: list[str], places: np.ndarray) -> None:
        unseen = [name for name, place in zip(names, places, strict=True) if place < 0]
        if len(unseen) == len(names):
            raise InputError(
                f"none of the features ({_some(names)}) is one of the model's "
                f"({_some(known)}); name them alike"
            )
        absent = np.setdiff1d(np.arange(len(known)), places)
        if needed := [known[i] for i in absent if self.fill[i] != 0]:
            raise InputError(f"the model needs the column(s) {_some(needed)}; add them, even empty")
        if unseen:
            count = f"{len(unseen):,} feature(s)"
            _warn(f"{count} were not seen in training, and are ignored: {_some(unseen)}")
        if len(absent):
            _warn(
                f"{len(absent):,} of the model's feature(s) don't occur here, and count as 0: "
                f"{_some([known[i] for i in absent])}"
            )


def _with_gaps_filled(x: FeatureMatrix, gaps: sp.csr_array, fill: np.ndarray) -> FeatureMatrix:
    if gaps.nnz == 0:
        return x
    if isinstance(x, np.ndarray):
        return np.where(gaps.toarray(), fill, x)
    return sp.csr_array(x - x.multiply(gaps) + gaps.multiply(fill))


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + ", …" * (len(names) > 3)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
