"""`most_similar` and `suggest_links`: a ranking under the caller's ids."""

from typing import Any

import numpy as np
import pandas as pd

from sgrl_dgl.data.convert import as_inputs, of_graph
from sgrl_dgl.errors import InputError, check_integer
from sgrl_dgl.io.ids import places
from sgrl_dgl.matrices import as_features, from_torch
from sgrl_dgl.sides import Sides
from sgrl_dgl.tasks import index
from sgrl_dgl.tasks.recommendations import asking, ranking_for


def most_similar(
    embeddings: Any,
    nodes: Any = None,
    *,
    top: int = 10,
    exact: bool = False,
    kind: str | None = None,
) -> pd.DataFrame:
    """The `top` other nodes by cosine for each of `nodes`, or for all: node, rank, other, score.

    Nodes are row numbers, or the index's labels if `embeddings` is a DataFrame. For 20,000
    nodes or more an index finds nearly all of them, unless `exact` is set. With `kind`, only ids
    such as "movie:1" are listed. In a frame that `SGRL` made, a node otherwise keeps to its kind.
    """
    kinds, sides = getattr(embeddings, "attrs", {}).get("kinds"), None
    if isinstance(embeddings, pd.DataFrame) and (kinds or kind):
        said = np.array(
            [str(id_).partition(":")[0] if ":" in str(id_) else "" for id_ in embeddings.index]
        )
        kinds = kinds or tuple(sorted(set(said.tolist()) - {""})[:100])
        sides = Sides(pd.Index(kinds).get_indexer(said), kinds)
    return _table(_rows(embeddings), None, sides, kind, embeddings, nodes, top, exact)


def suggest_links(
    embeddings: Any,
    graph: Any,
    nodes: Any = None,
    *,
    top: int = 10,
    exact: bool = False,
    kind: str | None = None,
) -> pd.DataFrame:
    """As `most_similar`, but of the nodes not yet linked, and with short paths counting too.

    Where edges only ever join two sides, a node is offered the other side.
    """
    z = _rows(embeddings)
    is_frame = isinstance(embeddings, pd.DataFrame)
    if isinstance(graph, pd.DataFrame):
        inputs = as_inputs(graph, pd.Series(0, embeddings.index if is_frame else range(len(z))))
    else:
        inputs = of_graph(graph, len(z))
    if (n := inputs.matrix.shape[0]) != len(z):
        raise InputError(f"there are {len(z)} embeddings, but the graph has {n} nodes")
    a, sides = inputs.matrix, inputs.sides
    if (
        is_frame
        and ((rows := places(embeddings.index, inputs.ids, n, "embeddings")) != np.arange(n)).any()
    ):
        a, sides = a[rows][:, rows], sides and Sides(sides.of[rows], sides.kinds)
    return _table(z, a, sides, kind, embeddings, nodes, top, exact)


def _rows(embeddings: Any) -> np.ndarray:
    z = as_features(embeddings, "embeddings")
    return z if isinstance(z, np.ndarray) else z.toarray()


def _table(
    z: np.ndarray,
    a: Any,
    sides: Sides | None,
    kind: str | None,
    embeddings: Any,
    nodes: Any,
    top: int,
    exact: bool,
) -> pd.DataFrame:
    has_ids = isinstance(embeddings, pd.DataFrame)
    ids = embeddings.index if has_ids else pd.RangeIndex(len(z))
    if ids.has_duplicates:
        raise InputError(f"the embeddings' index has {ids[ids.duplicated()][0]!r} twice")
    is_one = nodes in ids if isinstance(nodes, tuple) else not pd.api.types.is_list_like(nodes)
    asked = (
        ids
        if nodes is None
        else pd.Index([nodes] if is_one else from_torch(nodes), tupleize_cols=False)
    )
    if ((rows := ids.get_indexer(asked)) < 0).any():
        raise InputError(
            f"there is no node {asked[rows < 0].tolist()[0]!r}; nodes are row numbers, or the "
            "index's labels if the embeddings are a DataFrame"
        )
    ranking = ranking_for(z, a, sides, kind)
    rows = asking(None if nodes is None else rows, ranking, sides, kind)
    found = index.best(ranking, rows, check_integer("top", top, 1), exact)
    table = pd.concat(map(pd.DataFrame, found), ignore_index=True)
    return table.assign(node=ids[table["node"]], other=ids[table["other"]])
