"""Keeps a table's cells out of a stored model.

Categories, tags, words and the features of a long table are cells. A model needs only to know them
again, so it stores a salted hash in place of each. Before it encodes a graph, the hashes of the
cells that this graph has are swapped back.
"""

import hashlib
import json
import re
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from sgrl_dgl.features.columns import ColumnEncoder
from sgrl_dgl.features.raw import FeatureTables
from sgrl_dgl.io.ids import numbered_ids
from sgrl_dgl.io.node_features import NodeMatrix

HASH_BYTES = 12
SALT_DIGITS = 32
_HASH_AT_END = re.compile(f"[0-9a-f]{{{2 * HASH_BYTES}}}$")


class Vocabulary(NamedTuple):
    """The parts of a `TableEncoder` that may hold cells."""

    names: list[str]
    columns: dict[str, ColumnEncoder]


def make_salt(names: list[str]) -> str:
    """Return a salt for these features. It is not random, so that equal models have equal files."""
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:SALT_DIGITS]


def conceal(vocabulary: Vocabulary, salt: str, keep: Container[str]) -> Vocabulary:
    """Return the vocabulary with a hash in place of each cell. The names in `keep` are none."""
    if not vocabulary.columns and vocabulary.names == numbered_ids(len(vocabulary.names)):
        return vocabulary  # These are the positions of a matrix's columns.
    return _rename(
        vocabulary,
        new_term=lambda title, term: _hash(f"{title}={term}", salt),
        new_name=lambda name: name if name in keep else _hash(name, salt),
    )


def reveal(vocabulary: Vocabulary, salt: str, candidates: Iterator[str]) -> Vocabulary:
    """Undo `conceal` for the features whose names are among the candidates."""
    name_of_hash = {_hash(name, salt): name for name in candidates}
    return _rename(
        vocabulary,
        new_term=lambda title, term: name_of_hash.get(term, term).removeprefix(f"{title}="),
        new_name=lambda name: name_of_hash.get(name, name),
    )


def possible_names(tables: FeatureTables, vocabulary: Vocabulary, salt: str) -> Iterator[str]:
    """Yield the name of each concealed feature that these tables may give."""
    known_names = set(vocabulary.names)
    has_only_columns = len(known_names) == sum(
        len(encoder.names(title)) for title, encoder in vocabulary.columns.items()
    )
    for kind in tables.kinds:
        if isinstance(kind.source, NodeMatrix):
            yield from (kind.prefix + name for name in kind.source.names)
            continue
        for column in kind.source.table.columns:
            title = f"{kind.prefix}{column.name}"
            if title in vocabulary.columns:
                terms = vocabulary.columns[title].terms_in(column)
                yield from (f"{title}={term}" for term in terms)
            elif title in known_names or _hash(title, salt) in known_names:
                yield title
            elif not has_only_columns and column.distinct.ndim == 1:
                yield from (f"{title}={value}" for value in column.values)


def without_hash(name: str) -> str:
    """Return a feature's name as a message should show it."""
    return _HASH_AT_END.sub("...", name)


def _rename(
    vocabulary: Vocabulary, new_term: Callable[[str, str], str], new_name: Callable[[str], str]
) -> Vocabulary:
    """Replace each column's terms, and the name of each feature that comes from no column."""
    columns = {}
    renamed: dict[str, str] = {}
    for title, encoder in vocabulary.columns.items():
        columns[title] = encoder.with_terms([new_term(title, term) for term in encoder.terms])
        renamed.update(zip(encoder.names(title), columns[title].names(title), strict=True))
    names = [renamed[name] if name in renamed else new_name(name) for name in vocabulary.names]
    return Vocabulary(names, columns)


def _hash(name: str, salt: str) -> str:
    text = name.encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=HASH_BYTES, key=salt.encode()).hexdigest()
