"""The two sides of a graph whose edges only ever join one to the other, such as users and items."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import arg

# A small graph may have two sides by chance, and a tree always has.
MIN_EDGES = 20
MIN_NODES_PER_SIDE = 3
MIN_CYCLES = 10

QUICK_CHECK_EDGES = 10_000  # The first edges rule most graphs out.


@dataclass(frozen=True, eq=False)
class Sides:
    """Says which side of a bipartite graph each node is on."""

    side: np.ndarray  # [N] int8: 0 for the edges' sources, 1 for their targets, -1 if unknown.
    kinds: tuple[str, ...] | None = None  # The name of each side, if the user declared them.

    def nodes(self, side: int) -> np.ndarray:
        """Return the nodes of side 0 or of side 1, sorted."""
        return np.flatnonzero(self.side == side)

    @classmethod
    def from_masks(cls, is_source: np.ndarray, is_target: np.ndarray, edges: int) -> "Sides | None":
        """Return the sides that two masks give, unless they overlap or the graph is too small."""
        is_small = edges < MIN_EDGES or min(is_source.sum(), is_target.sum()) < MIN_NODES_PER_SIDE
        if is_small or (is_source & is_target).any():
            return None
        side = np.full(len(is_source), -1, np.int8)
        side[is_source] = 0
        side[is_target] = 1
        return cls(_fill_in_by_order(side))

    @classmethod
    def from_graph(cls, a: sp.csr_array) -> "Sides | None":
        """Return the sides of an undirected graph, if it is bipartite and has enough cycles.

        Only the component with the largest hub is placed by its edges, since nothing tells which
        way round the others go. Its first node is on side 0.
        """
        if not a.nnz:
            return None
        hub = np.diff(a.indptr).argmax()
        hub_colours = _two_colouring(a, np.array([hub]))
        if hub_colours is None:
            return None

        num_components, component = connected_components(a, directed=False)
        num_cycles = a.nnz // 2 - a.shape[0] + num_components
        if num_cycles < MIN_CYCLES:
            return None
        _, first_nodes = np.unique(component, return_index=True)
        colours = _two_colouring(a, first_nodes)
        if colours is None:
            return None
        side = np.where(hub_colours >= 0, colours, -1).astype(np.int8)
        return cls(_fill_in_by_order(side))


def kind_number(sides: Sides | None, kind: str) -> int:
    """Return the side that was declared as `kind`, or raise if none was."""
    if sides is None or not sides.kinds:
        raise InputError(f"{arg('kind', kind)}, but none was declared")
    if kind not in sides.kinds:
        raise InputError(f"{arg('kind', kind)}, but the kinds are {' and '.join(sides.kinds)}")
    return sides.kinds.index(kind)


def _two_colouring(a: sp.csr_array, roots: np.ndarray) -> np.ndarray | None:
    """Return the parity of each node's distance from a root, or None on meeting an odd cycle.

    A node that no root reaches gets -1.
    """
    colours = np.full(a.shape[0], -1, np.int8)
    frontier = roots
    colour = 0
    while len(frontier):
        colours[frontier] = colour
        neighbours = a[frontier].indices
        if (colours[neighbours] == colour).any():
            return None
        frontier = np.unique(neighbours[colours[neighbours] < 0])
        colour = 1 - colour
    return colours


def _fill_in_by_order(side: np.ndarray) -> np.ndarray:
    """Place nodes of unknown side by their numbers, if one side wholly precedes the other.

    Ids that were kept apart by a prefix or an offset sort into two such runs.
    """
    earlier = np.flatnonzero(side == 0)
    later = np.flatnonzero(side == 1)
    if later[0] < earlier[0]:
        earlier, later = later, earlier
    if earlier[-1] < later[0]:
        side[: earlier[-1]] = side[earlier[0]]
        side[later[0] :] = side[later[0]]
    return side
