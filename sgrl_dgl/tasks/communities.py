"""Communities without labels: k-means cuts the nodes into parts, and the edges join those."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import storage
from sgrl_dgl.errors import InputError, check_integer
from sgrl_dgl.matrices import row_slices, sample_indices
from sgrl_dgl.messages import arg
from sgrl_dgl.shares import own, share_of
from sgrl_dgl.tasks.clusters import clusters
from sgrl_dgl.tasks.probe import l2_normalised

AUTO, MOST_CLUSTERS, MOST_FITTED_ON = "auto", 1000, 50_000
SPARE = 0.25  # More parts than were asked for, so that a large community may take several.
# `auto` doubles its parts while modularity gains that much, or an eighth of what it lacks of 1.
FIRST_PARTS, LEAST_GAIN = 24, 0.03


def checked(count: Any, nodes: int) -> int | str:
    if isinstance(count, str) and not count.isdecimal():
        if count != AUTO:
            raise InputError(f"{arg('clusters')} must be a whole number or auto; got {count!r}")
        return count
    count = int(count) if isinstance(count, str) else count
    return check_integer("clusters", count, 1, min(nodes, MOST_CLUSTERS))


@dataclass(frozen=True, eq=False)
class Communities:
    centres: np.ndarray  # [parts, d]
    of_parts: np.ndarray  # [parts]: the community of each, from 0 for the largest.
    model_id: str

    @classmethod
    def fit(
        cls, z: Any, a: sp.csr_array, count: int | str, seed: int, model_id: str
    ) -> "Communities":
        rows = l2_normalised(z[sample_indices(z.shape[0], MOST_FITTED_ON, seed)])
        distinct = len(np.unique((rows @ np.random.default_rng(0).random(rows.shape[1])).round(5)))

        def tried(parts: int, wanted: int | None) -> tuple[float, "Communities"]:
            centres = _centres(rows, parts, seed)
            found = cls(centres, np.arange(len(centres)), "").assign([z])
            links = links_between(a, found, len(centres))
            joined = _joined(links, wanted)
            sizes = np.bincount(joined[found], minlength=len(joined))
            by_size = np.argsort(np.argsort(-sizes, kind="stable"))
            return modularity(links_between(links, joined)), cls(centres, by_size[joined], model_id)

        if isinstance(count, int):
            if count > distinct:
                raise InputError(f"{arg('clusters', count)}, but only {distinct} embeddings differ")
            return tried(min(distinct, count + int(SPARE * count)), count)[1]
        merit, best = tried(parts := min(distinct, FIRST_PARTS), None)
        while 3 * parts < 4 * (best.of_parts.max() + 1) and 2 * parts <= min(
            distinct, MOST_CLUSTERS
        ):
            if (more := tried(parts := 2 * parts, None))[0] < merit + min(
                LEAST_GAIN, (1 - merit) / 8
            ):
                break
            merit, best = more
        return best

    def assign(self, chunks: Iterable[np.ndarray]) -> np.ndarray:
        """Each row joins the community of its nearest centre."""
        offsets = np.square(self.centres).sum(axis=1) / 2
        pieces = (l2_normalised(chunk[rows]) for chunk in chunks for rows in row_slices(chunk))
        nearest = [(rows @ self.centres.T - offsets).argmax(axis=1) for rows in pieces]
        return self.of_parts[np.concatenate([np.empty(0, int), *nearest])]

    def check(self, model_id: str) -> None:
        if model_id != self.model_id:
            raise InputError(
                f"the clusters were found in the embeddings of model {self.model_id}, but this is "
                f"model {model_id}, whose space is another; fit them again"
            )

    def save(self, folder: Path) -> None:
        record = {"format_version": 2, "model_id": self.model_id}
        arrays = {"centres": self.centres, "of_parts": self.of_parts}
        storage.write_arrays(folder / storage.CENTRES, "clusters", record, arrays)

    @classmethod
    def load(cls, folder: Path, model_id: str) -> "Communities | None":
        found = storage.read_companion(folder / storage.CENTRES, model_id)
        return None if found is None else cls(**found[1], model_id=model_id)


def links_between(a: Any, groups: np.ndarray, count: int | None = None) -> sp.csr_array:
    """[groups, groups]: the total weight of the edges between each two."""
    return share_of(a).ranks.together(_links_between, a, groups, count or groups.max() + 1)


def _links_between(a: Any, groups: np.ndarray, count: int) -> sp.csr_array:
    share, n = share_of(a), len(groups)
    members = sp.csr_array((np.ones(n), groups, np.arange(n + 1)), (n, count))
    return sum(share.ranks.each(members[share.mine].T.tocsr() @ (own(a) @ members)))


def modularity(links: sp.csr_array) -> float:
    """The share of the edges that lie within groups, less that which chance would put there."""
    total = links.sum() or 1
    return float(links.trace() / total - np.square(links.sum(axis=1) / total).sum())


def _centres(rows: Any, count: int, seed: int) -> np.ndarray:
    found = clusters(rows, count, seed)
    return np.array([rows[found == part].mean(axis=0) for part in np.unique(found)])


def _joined(links: sp.csr_array, wanted: int | None) -> np.ndarray:
    """Joins the two groups that gain most modularity for their size, until `wanted` are left or,
    without that, until none gain."""
    e = links.toarray() / (links.sum() or 1)
    group, left = np.arange(len(e)), np.arange(len(e))
    while len(left) > (wanted or 1):
        chance = np.outer(e.sum(axis=1), e.sum(axis=1))
        gains = (e - chance) / np.sqrt(chance + 1e-12)
        np.fill_diagonal(gains, -np.inf)
        i, j = np.unravel_index(gains.argmax(), gains.shape)
        if wanted is None and gains[i, j] <= 0:
            break
        e[i] += e[j]
        e[:, i] += e[:, j]
        group[group == left[j]] = left[i]
        e, left = np.delete(np.delete(e, j, 0), j, 1), np.delete(left, j)
    return group
