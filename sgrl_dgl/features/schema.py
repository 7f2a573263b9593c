"""The features that a model was fitted on, and the making of the same ones for another graph."""

import contextlib
import dataclasses
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.assembly import Part, Provenance, assemble
from sgrl_dgl.features.columns import Categories, ColumnEncoder, Numbers, Unused, warn_unseen
from sgrl_dgl.io.node_features import NodeTable
from sgrl_dgl.io.table import listing
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.messages import collect_notes

MANY_ROWLESS = 0.05


@dataclass(frozen=True, eq=False)
class Schema:
    names: list[str] | None
    fill: np.ndarray  # [F]: what stands in an empty cell. The training median, or 0 for a count.
    columns: dict[str, dict[str, Any]] | None = None  # Their encoders. Format 1 has none.

    @classmethod
    def fit(cls, inputs: Inputs, seed: int) -> "Schema":
        if (provenance := inputs.provenance) is None or provenance.fill is None:
            return cls(inputs.feature_names, np.zeros(inputs.sizes[2]), {})
        records = {
            title: encoder.state_dict() for title, encoder in (provenance.encoders or {}).items()
        }
        return cls(inputs.feature_names, provenance.fill, records)

    def matched(self, inputs: Inputs) -> FeatureMatrix:
        """The new features, in the model's columns and with the model's values in their gaps."""
        known = self.names or [str(i) for i in range(len(self.fill))]
        x, names = inputs.features, inputs.feature_names
        if inputs.provenance is not None:
            x, names = self._assembled(inputs.provenance, known)
        if x is None:
            raise InputError("the model was fitted with features; pass this graph's features too")
        if names is None or (self.names is None and not set(names) <= set(known)):
            if x.shape[1] != len(known):
                raise InputError(
                    f"the model was fitted on {len(known)} features a node, but got {x.shape[1]}; "
                    "pass the same columns in the same order"
                )
            if names is not None:
                _warn("the model was fitted without feature names, so they are matched by position")
            names = known
        if names == known:
            return x
        places = pd.Index(known).get_indexer(names)
        self._report(known, names, places)
        seen = np.flatnonzero(places >= 0)
        picks = np.ones(len(seen)), (seen, places[seen])
        return x @ sp.csr_array(picks, (len(names), len(known)))

    def _assembled(
        self, provenance: Provenance, known: list[str]
    ) -> tuple[FeatureMatrix, list[str]]:
        if (
            rowless := sum(part.rowless for part in provenance.parts)
        ) > MANY_ROWLESS * provenance.nodes:
            _warn(
                f"{rowless:,} of {provenance.nodes:,} nodes have no feature row. A node's vector "
                "depends on its neighbours' features, so include their rows too"
            )
        parts, encoders, unseen = [], {}, []
        stored, features = self.columns or {}, set(known)
        for part in map(self._titled, provenance.parts):
            parts.append(part)
            for column in part.source.table.columns if isinstance(part.source, NodeTable) else []:
                if (title := f"{part.prefix}{column.name}") in stored:
                    encoders[title] = ColumnEncoder.from_state_dict(stored[title])
                elif title in features or self.names is None:
                    encoders[title] = Numbers()
                elif values := [
                    n.removeprefix(f"{title}=") for n in known if n.startswith(f"{title}=")
                ]:
                    encoders[title] = Categories(values)
                else:
                    encoders[title] = Unused("the model was fitted without it")
                    unseen.append(title)
        fills = dict(zip(known, self.fill, strict=True))
        # Whoever fitted it has made these notes already.
        with collect_notes() if provenance.encoders is not None else contextlib.nullcontext():
            x, names, _ = assemble(dataclasses.replace(provenance, parts=parts), encoders, fills)
        if not names:
            raise _none_known(unseen or list(encoders), known)
        if unseen:
            warn_unseen(unseen)
        return x, names

    def _titled(self, part: Part) -> Part:
        """Format 1 took no names from a comment, but numbered the columns."""
        source = part.source
        if self.columns is None and isinstance(source, NodeTable) and source.table.named_by_comment:
            table = source.table.with_names([str(i) for i in range(len(source.table.columns))])
            return dataclasses.replace(part, source=dataclasses.replace(source, table=table))
        return part

    def _report(self, known: list[str], names: list[str], places: np.ndarray) -> None:
        unseen = [name for name, place in zip(names, places, strict=True) if place < 0]
        if len(unseen) == len(names):
            raise _none_known(names, known)
        absent = np.setdiff1d(np.arange(len(known)), places)
        if needed := [known[i] for i in absent if self.fill[i] != 0]:
            raise InputError(f"the model needs the column(s) {_some(needed)}; add them, even empty")
        if unseen:
            warn_unseen(unseen)
        if len(absent):
            _warn(
                f"{len(absent):,} of the model's feature(s) don't occur here, and count as 0: "
                f"{_some([known[i] for i in absent])}"
            )


def _none_known(names: list[str], known: list[str]) -> InputError:
    fault = f"none of the features ({_some(names)}) is one of the model's ({_some(known)})"
    return InputError(f"{fault}; name them alike")


def _some(names: list[str]) -> str:
    return listing(list(map(repr, names)), 5)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
