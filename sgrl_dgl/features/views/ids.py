"""What the nodes' ids alone tell about whether two graphs share nodes."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from sgrl_dgl import storage
from sgrl_dgl.features.host_graph import HostGraph

UNKNOWN = -1
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,30})([^0-9]*)", re.DOTALL)


def hash_ids(graph: HostGraph) -> np.ndarray:
    """Hash every node's id. The id 7, the id "7" and row 7 (without ids) hash alike."""
    if graph.ids is None:
        return graph.all_values(_hash(range(graph.num_nodes)[graph.local_nodes]))
    return graph.all_values(_hash(graph.ids[graph.local_nodes]))


def digest_ids(graph: HostGraph) -> str:
    """Return one digest of all ids in their order, in a tenth of the time of `hash_ids`."""
    if graph.ids is None:
        return f"{graph.num_nodes} rows"
    if graph.ids.dtype.kind == "i":
        return storage.digest({"ids": graph.ids.to_numpy()})
    texts = graph.ids.to_numpy(object)
    if graph.ids.inferred_type != "string":
        texts = np.fromiter(map(str, texts), object)
    return storage.blocks_digest(["\0".join(texts.tolist()).encode(errors="surrogatepass")])


def first_positions(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the first position in `keys` of each wanted key, or UNKNOWN."""
    if np.array_equal(keys, wanted):
        return np.arange(len(keys))
    index = pd.Index(keys)
    if index.is_unique:
        return index.get_indexer(wanted)
    distinct, positions = np.unique(keys, return_index=True)
    matches = pd.Index(distinct).get_indexer(wanted)
    return np.where(matches >= 0, positions[matches], UNKNOWN)


def successor_hashes(ids: list[str]) -> np.ndarray:
    """Hash the id that a counter would give after each: "user8" after "user7"."""
    successors = []
    for node_id in ids:
        match = _LAST_NUMBER.fullmatch(node_id)
        if match is not None:
            prefix, digits, suffix = match.groups()
            successors.append(f"{prefix}{int(digits) + 1:0{len(digits)}}{suffix}")
    return _hash(successors)


def first_id_hashes(ids: list[str]) -> np.ndarray:
    """Hash the ids that their counters may have begun with: "user0" and "user1" for "user7"."""
    first_ids = set()
    for node_id in ids:
        match = _LAST_NUMBER.fullmatch(node_id)
        if match is not None:
            prefix, digits, suffix = match.groups()
            for start in "0", "1", "0".zfill(len(digits)), "1".zfill(len(digits)):
                first_ids.add(f"{prefix}{start}{suffix}")
    return _hash(first_ids)


def _hash(ids: Iterable[object]) -> np.ndarray:
    if isinstance(ids, pd.Index) and ids.inferred_type == "string":
        texts = ids.to_numpy(object)
    else:
        texts = np.fromiter(map(str, ids), object)
    return pd.util.hash_array(texts, categorize=False)
