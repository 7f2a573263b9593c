"""Turns the attributes of edges into columns for the nodes at their ends."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sgrl_dgl.features.columns import Dates, Numbers
from sgrl_dgl.features.edge_tables import EdgeTable
from sgrl_dgl.features.table_encoder import EncodedFeatures
from sgrl_dgl.matrices import FeatureMatrix, to_dense


class Summaries(NamedTuple):
    matrix: FeatureMatrix  # [N, columns]
    names: list[str]


def summarise(num_nodes: int, table: EdgeTable, attributes: EncodedFeatures) -> list[Summaries]:
    """Return the summaries over each node's outgoing edges, and over its incoming ones.

    Numbers and dates get several statistics, and lists of numbers their mean. Categories, tags and
    words are counted.
    """
    encoder = attributes.encoder
    matrix = attributes.matrix[:]
    position_of = {name: i for i, name in enumerate(encoder.feature_names)}
    summaries = []
    for direction, nodes in ("outgoing", table.source), ("incoming", table.target):
        counts = np.bincount(nodes, minlength=num_nodes)
        summaries.append(_named(counts, f"number of {direction} {table.relation}"))
        for title, column in sorted(encoder.columns.items()):
            names = column.names(title)
            if not names:
                continue
            positions = [position_of[name] for name in names]
            values = matrix[:, positions]
            if isinstance(column, Numbers | Dates):
                fill = encoder.fill[positions[0]]
                statistics = _statistics(nodes, counts, to_dense(values)[:, 0], fill)
                if isinstance(column, Dates):
                    del statistics["sum"], statistics["negative share"]
                for statistic, result in statistics.items():
                    summaries.append(_named(result, f"{statistic} of {direction} {title}"))
                continue
            edges = np.arange(len(nodes))
            sums = sp.csr_array((np.ones(len(nodes)), (nodes, edges)), (num_nodes, len(nodes)))
            if column.terms:
                result = sp.csr_array(sums @ values)
            else:
                result = sums @ to_dense(values) / counts.clip(1)[:, None]
            summaries.append(Summaries(result, [f"{direction} {name}" for name in names]))
    return summaries


def join(summaries: list[Summaries]) -> Summaries:
    """Return the summaries side by side: sparse if any is."""
    names = [name for summary in summaries for name in summary.names]
    matrices = [summary.matrix for summary in summaries]
    # Rounding removes the last bits, which depend on the order of the edges.
    if any(map(sp.issparse, matrices)):
        matrix = sp.hstack(list(map(sp.csr_array, matrices)), format="csr", dtype=np.float64)
        matrix.data = _rounded(matrix.data)
        matrix.sort_indices()
        return Summaries(matrix, names)
    return Summaries(_rounded(np.hstack(matrices, dtype=np.float64)), names)


def _rounded(values: np.ndarray) -> np.ndarray:
    """Keep 36 bits of each value, which still tell the seconds of a Unix time."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.round(mantissas * 2.0**36), exponents - 36)


def _named(values: np.ndarray, name: str) -> Summaries:
    return Summaries(values[:, None], [name])


def _statistics(
    nodes: np.ndarray, counts: np.ndarray, values: np.ndarray, fill: float
) -> dict[str, np.ndarray]:
    """Return statistics of each node's values. A node without any has `fill` as their level."""

    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(nodes, terms, len(counts))

    has_edges = counts > 0
    divisors = counts.clip(1)
    sums = total(values)
    lowest = np.where(has_edges, np.inf, fill)
    highest = np.where(has_edges, -np.inf, fill)
    np.minimum.at(lowest, nodes, values)
    np.maximum.at(highest, nodes, values)
    means = np.where(lowest == highest, lowest, sums / divisors)
    return {
        "sum": sums,
        "mean": means,
        "minimum": lowest,
        "maximum": highest,
        "deviation": np.sqrt(total((values - means[nodes]) ** 2) / divisors),
        "negative share": total(values < 0) / divisors,
    }
