"""How earlier formats encoded the columns of a table."""

import dataclasses
import re
from collections import defaultdict

import numpy as np

from sgrl_dgl import storage
from sgrl_dgl.errors import InputError
from sgrl_dgl.features import column_types
from sgrl_dgl.features.columns import (
    Categories,
    ColumnEncoder,
    Dates,
    Numbers,
    Tags,
    Unused,
    Vectors,
)
from sgrl_dgl.features.identifiers import hardly_repeats
from sgrl_dgl.features.inventory import Inventory
from sgrl_dgl.features.raw import ColumnRule, FeatureTables, KindFeatures
from sgrl_dgl.features.table_encoder import EncodedFeatures, FeatureData, TableEncoder
from sgrl_dgl.io import dates, missing
from sgrl_dgl.io.ids import numbered_ids
from sgrl_dgl.io.lists import is_bracketed
from sgrl_dgl.io.node_features import NodeTable
from sgrl_dgl.io.numbers import is_numeric, parse_floats
from sgrl_dgl.io.table import Column, Table

MAX_SINGULAR_CATEGORIES = 50
_FORMAT_2_ID_NAME = re.compile(
    r"(^|[\W_])(u?u?id|key|no|nr|number|account|acct|phone|ssn|isbn|code|serial)\W*$"
)


def read_table_encoder(state: storage.State) -> TableEncoder:
    """Return a stored `TableEncoder`, of any format."""
    if state.get("columns") is None:
        return _Format1TableEncoder(state["names"], state["fill"], columns={})
    since_format_3 = {"prefixes": [], "empty_columns": [], "salt": ""}
    return TableEncoder.from_state_dict(since_format_3 | state)


class _Format1TableEncoder(TableEncoder):
    """It has only its features' names, and numbers the columns that a comment names."""

    def transform(self, raw: FeatureData | None) -> EncodedFeatures:
        if isinstance(raw, FeatureTables):
            raw = dataclasses.replace(raw, kinds=[_without_comment_names(k) for k in raw.kinds])
        return super().transform(raw)

    def concealed(self) -> TableEncoder:
        return self  # Its names are all that tells which column a category belongs to.

    def _used_columns(self, inventory: Inventory) -> dict[str, ColumnEncoder]:
        """Tell the columns of categories from names like "town=Oslo"."""
        values_by_title = defaultdict(list)
        for name in self.feature_names:
            title, equals_sign, value = name.partition("=")
            if equals_sign and not inventory.omits_zeros:
                values_by_title[title].append(value)
        categories = {title: Categories(values) for title, values in values_by_title.items()}
        return {**super()._used_columns(inventory), **categories}

    def state_dict(self) -> storage.State:
        return super().state_dict() | {"columns": None}


def _without_comment_names(kind: KindFeatures) -> KindFeatures:
    source = kind.source
    if not isinstance(source, NodeTable) or not source.table.named_by_comment:
        return kind
    table = source.table.with_names(numbered_ids(len(source.table.columns)))
    return dataclasses.replace(kind, source=dataclasses.replace(source, table=table))


def column_rule(run_record: storage.State) -> ColumnRule | None:
    """Return the rule by which a run encoded its columns, or None if that is today's."""
    if "column_rules" in run_record:
        return None
    if "column names" in run_record["inputs"]:
        return _format_2_encoder
    return _numbers_or_categories


def _format_2_encoder(table: Table, column: Column, is_requested: bool) -> ColumnEncoder:
    """Return the encoder that a run of format 2 chose. It knew no codes and no declared types."""
    if column.distinct.ndim > 1:
        return Vectors(column.distinct.shape[1])
    numbers: ColumnEncoder = Numbers()
    if not is_requested and _was_identifier(column):
        numbers = Unused("it looks like an identifier")
    if column.numbers is not None:
        return numbers
    filled = column.values[~missing.IN_NUMBERS.mask(column.values)]
    if not np.isnan(parse_floats(filled)).any():
        return numbers

    sample = filled[: column_types.SAMPLE_VALUES]
    if dates.are_mostly_dates(sample):
        try:
            return Dates(dates.decide_day_first(table, column))
        except InputError:  # Dates with points had their day first, and all others their month.
            return Dates(day_first="." in sample[0][:3])
    mostly_numbers = is_numeric(column)
    lists = column_types.fit_vectors(sample) or _format_2_tags(column, mostly_numbers)
    if lists is not None:
        return lists
    if mostly_numbers and not is_requested:
        return numbers
    return column_types.text_or_categories(table, column, filled, is_requested)


def _was_identifier(column: Column) -> bool:
    """Return whether whole numbers hardly repeat, and are named as ids or are long and even."""
    numbers = parse_floats(column.values) if column.numbers is None else column.numbers
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or (numbers % 1).any() or numbers.min() < 0 or not hardly_repeats(column):
        return False
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name or "").lower()
    if _FORMAT_2_ID_NAME.search(name):
        return True
    are_unix_times = numbers.min() > 9e8 and numbers.max() < 2e9
    is_time = are_unix_times or re.search("time|date|created|updated", name)
    if is_time or np.sum(~column.is_empty()) < 30:
        return False
    are_long_and_even = 1e6 < numbers.max() < 4 * np.median(numbers)
    return bool(are_long_and_even and np.mean(numbers % 10 == 0) < 0.5)


def _format_2_tags(column: Column, mostly_numbers: bool) -> Tags | None:
    """Return the encoder of lists in brackets or of recurring tags, or None. Any comma cuts."""
    values = column.values[~missing.IN_CATEGORIES.mask(column.values)]
    if all(map(is_bracketed, values[: column_types.SAMPLE_VALUES])):
        counts = column_types.count_tags(values, ",")
        return Tags(sorted(counts), ",") if counts else None
    for separator in "|;" if mostly_numbers else "|;,":
        if np.mean([separator in value for value in values]) < 0.2:
            continue
        counts = column_types.count_tags(values, separator)
        tags_recur = len(counts) <= 0.8 * counts.total()
        if counts and (tags_recur or (separator == "|" and len(counts) < 100)):
            return Tags(sorted(counts), separator)
    return None


def _numbers_or_categories(table: Table, column: Column, is_requested: bool) -> ColumnEncoder:
    if is_numeric(column):
        return Numbers()
    if len(column.values) > max(MAX_SINGULAR_CATEGORIES, len(table) / 2):
        return Unused("too many values for categories")
    return Categories([value for value in column.values if value])
