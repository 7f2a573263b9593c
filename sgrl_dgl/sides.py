"""The two sides of a graph whose edges only ever join one to the other, such as users and items."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import arg

# A small graph may have two sides by chance, and a tree always has.
LEAST_EDGES, LEAST_NODES, LEAST_CYCLES = 20, 3, 10


@dataclass(frozen=True, eq=False)
class Sides:
    of: np.ndarray  # [N] int8: 0 for the edges' sources, 1 for their targets, -1 if unknown.
    kinds: tuple[str, ...] | None = None  # If they were declared.

    def number(self, kind: str) -> int:
        if kind not in (self.kinds or ()):
            known = (
                f"the kinds are {' and '.join(self.kinds)}" if self.kinds else "none was declared"
            )
            raise InputError(f"{arg('kind', kind)}, but {known}")
        return (self.kinds or ()).index(kind)

    @classmethod
    def of_ends(cls, n: int, source: np.ndarray, target: np.ndarray) -> "Sides | None":
        """If no source is ever a target."""
        if np.isin(target[:10_000], source[:10_000]).any():
            return None
        roles = np.zeros((2, n), bool)
        roles[0, source] = roles[1, target] = True
        return cls.of_roles(roles[0], roles[1], len(source))

    @classmethod
    def of_roles(cls, is_source: np.ndarray, is_target: np.ndarray, edges: int) -> "Sides | None":
        is_small = edges < LEAST_EDGES or min(is_source.sum(), is_target.sum()) < LEAST_NODES
        if is_small or (is_source & is_target).any():
            return None
        return cls(_by_order((is_source + 2 * is_target - 1).astype(np.int8)))

    @classmethod
    def of_graph(cls, a: sp.csr_array) -> "Sides | None":
        """Where the edges' direction tells nothing. Of the component with the largest hub,
        side 0 is that of its first node."""
        degrees = np.diff(a.indptr)
        if not a.nnz or (of := _colours(a, degrees.argmax()[None])) is None:
            return None
        count, component = connected_components(a, directed=False)
        if a.nnz // 2 - len(of) + count < LEAST_CYCLES:
            return None
        if (whole := _colours(a, np.unique(component, return_index=True)[1])) is None:
            return None
        return cls(_by_order(np.where(of >= 0, whole, -1).astype(np.int8)))


def _colours(a: sp.csr_array, roots: np.ndarray) -> np.ndarray | None:
    """The parity of each node's distance from a root, or None on meeting an odd cycle."""
    of, front, colour = np.full(a.shape[0], -1, np.int8), roots, 0
    while len(front):
        of[front] = colour
        reached = a[front].indices
        if (of[reached] == colour).any():
            return None
        front, colour = np.unique(reached[of[reached] < 0]), 1 - colour
    return of


def _by_order(of: np.ndarray) -> np.ndarray:
    """Ids kept apart by a prefix or an offset sort into two runs, which place the rest."""
    first, second = sorted((np.flatnonzero(of == side) for side in (0, 1)), key=lambda n: n[0])
    if first[-1] < second[0]:
        of[: first[-1]], of[second[0] :] = of[first[0]], of[second[0]]
    return of
