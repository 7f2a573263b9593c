"""How a column becomes features. An encoder is fitted once, and then reads each cell alone."""

import abc
import contextlib
import dataclasses
import json
import re
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sgrl_dgl.io.numbers import is_missing, numbers_in, parsed
from sgrl_dgl.io.table import Column, Table, listing
from sgrl_dgl.matrices import FeatureMatrix

EMPTY = ("", "\\N")
_IDEOGRAPHS = r"\u3040-\u30ff\u3400-\u9fff"  # Written without spaces, so each counts as a word.
_WORD = rf"[{_IDEOGRAPHS}]|[^\W_{_IDEOGRAPHS}]{{2,}}"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY_AND_MONTH = r"(\d\d?)(?P<mark>[-/.])(\d\d?)(?P=mark)(\d{4}|\d\d)"
DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|{DAY_AND_MONTH}|([a-z]{{3,9}},? )?"
    rf"(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?(st|nd|rd|th)?,? )(\d{{4}}|\d\d))([T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


class ColumnEncoder(abc.ABC):
    """Turns the cells of one column into features."""

    KIND: ClassVar[str]  # Its name in stored models.
    STORED_FIELDS: ClassVar[dict[str, str]] = {}  # Each stored key, and the field that it fills.
    EMPTY_MAY_MEAN_ZERO: ClassVar[bool] = False

    @abc.abstractmethod
    def names(self, title: str) -> list[str]: ...

    @abc.abstractmethod
    def encode(self, table: Table, column: Column) -> FeatureMatrix:
        """A row for each cell: dense, with NaN for what is unknown, or sparse."""

    def state_dict(self) -> dict[str, Any]:
        """Return its kind and its fitted values, as they are stored with a model."""
        fitted = {key: getattr(self, field) for key, field in self.STORED_FIELDS.items()}
        return {"kind": self.KIND, **fitted}

    @staticmethod
    def from_state_dict(state: dict[str, Any]) -> "ColumnEncoder":
        kind = {kind.KIND: kind for kind in _KINDS}[state["kind"]]
        return kind(**{field: state[key] for key, field in kind.STORED_FIELDS.items()})


@dataclass(frozen=True)
class Unused(ColumnEncoder):
    KIND = "Unused"
    STORED_FIELDS: ClassVar = {"reason": "reason"}

    reason: str

    def __str__(self) -> str:
        return f"not used ({self.reason})"

    def names(self, title: str) -> list[str]:
        return []

    def encode(self, table: Table, column: Column) -> FeatureMatrix:
        return np.empty((len(table), 0))


@dataclass(frozen=True)
class Numbers(ColumnEncoder):
    KIND = "Numbers"
    EMPTY_MAY_MEAN_ZERO = True

    def __str__(self) -> str:
        return "numbers"

    def names(self, title: str) -> list[str]:
        return [title]

    def encode(self, table: Table, column: Column) -> FeatureMatrix:
        if column.distinct.ndim > 1:
            raise table.error(None, f"{table.title(column)} holds lists; expected single numbers")
        return numbers_in(table, column)[:, None]


@dataclass(frozen=True)
class Dates(ColumnEncoder):
    KIND = "Dates"
    STORED_FIELDS: ClassVar = {"day_first": "day_first"}

    day_first: bool

    def __str__(self) -> str:
        return "dates, as years" + " (the day before the month)" * self.day_first

    def names(self, title: str) -> list[str]:
        return [title]

    def encode(self, table: Table, column: Column) -> FeatureMatrix:
        values, years = pd.Series(column.values), np.full(len(column.values), np.nan)
        is_date = np.array([bool(DATE.fullmatch(value)) for value in values])
        year_first = values.str.match(r"\d{4}").to_numpy(bool)
        for rows, day_first in (
            (is_date & year_first, False),
            (is_date & ~year_first, self.day_first),
        ):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of time zones, which don't matter to a year.
                when = pd.to_datetime(
                    values[rows], format="mixed", dayfirst=day_first, utc=True, errors="coerce"
                )
            years[rows] = when.dt.year + (when.dt.day_of_year - 1 + when.dt.hour / 24) / 366
        blank = is_missing(column.values) | values.str.match("0000|NaT").to_numpy(bool)
        table.refuse(column, np.isnan(years) & ~blank, "among dates; write it as 2024-12-31")
        return years[column.codes, None]


@dataclass(frozen=True)
class Vectors(ColumnEncoder):
    KIND = "Vectors"
    STORED_FIELDS: ClassVar = {"width": "width"}

    width: int

    def __str__(self) -> str:
        return f"lists of {self.width:,} numbers"

    def names(self, title: str) -> list[str]:
        return [f"{title}[{i}]" for i in range(self.width)]

    def encode(self, table: Table, column: Column) -> FeatureMatrix:
        if column.distinct.shape[1:] != (self.width,):
            rows, blank = (
                np.full((len(column.values), self.width), np.nan),
                is_missing(column.values),
            )
            for i in np.flatnonzero(~blank):
                items = np.array(items_of(column.values[i], r"[\s,;|]+"), object)
                blank[i] = not len(items)
                if (
                    len(items) == self.width
                    and not (np.isnan(x := parsed(items)) & ~is_missing(items)).any()
                ):
                    rows[i], blank[i] = x, True
            table.refuse(column, ~blank, f"which is not a whole list of {self.width:,} numbers")
            column = Column(column.codes, rows, column.name)
        return numbers_in(dataclasses.replace(table, separator=None), column)


@dataclass(frozen=True)
class Categories(ColumnEncoder):
    KIND = "Categories"
    STORED_FIELDS: ClassVar = {"values": "values"}

    values: list[str]

    def __str__(self) -> str:
        return f"categories, a feature for each of {len(self.values):,}"

    def names(self, title: str) -> list[str]:
        return [f"{title}={value}" for value in self.values]

    def split(self, cell: str) -> list[str]:
        return [] if cell in EMPTY else [cell]

    def encode(self, table: Table, column: Column) -> FeatureMatrix:
        from sklearn.feature_extraction.text import CountVectorizer

        found = {piece for cell in column.values for piece in self.split(cell)}
        if unseen := sorted(found - set(self.values)):
            warn_unseen([f"{column.name}={value}" for value in unseen])
        counter = CountVectorizer(analyzer=self.split, vocabulary=self.values, binary=True)
        return sp.csr_array(counter.transform(column.values), dtype=np.float64)[column.codes]


@dataclass(frozen=True)
class Tags(Categories):
    KIND = "Tags"
    STORED_FIELDS: ClassVar = {"values": "values", "separator": "separator"}

    separator: str

    def __str__(self) -> str:
        return f"tags joined by {self.separator!r}, a feature for each of {len(self.values):,}"

    def split(self, cell: str) -> list[str]:
        return [] if cell in EMPTY else items_of(cell, re.escape(self.separator))


@dataclass(frozen=True)
class Text(ColumnEncoder):
    KIND = "Text"
    STORED_FIELDS: ClassVar = {"words": "words", "idf": "idf"}

    words: list[str]
    idf: list[float]

    def __str__(self) -> str:
        return f"text, as the tf-idf of {len(self.words):,} words"

    def names(self, title: str) -> list[str]:
        return [f"{title}={word}" for word in self.words]

    def encode(self, table: Table, column: Column) -> FeatureMatrix:
        fitted = vectorizer(vocabulary=self.words)
        fitted.idf_ = np.array(self.idf)
        return sp.csr_array(fitted.transform(column.values))[column.codes]


_KINDS: tuple[type[ColumnEncoder], ...] = Unused, Numbers, Dates, Vectors, Categories, Tags, Text


def warn_unseen(names: list[str]) -> None:
    count, some = f"{len(names):,} feature(s)", listing(list(map(repr, names)), 5)
    warnings.warn(f"{count} were not seen in training, and are ignored: {some}", stacklevel=2)


def vectorizer(**options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer  # Slow to import.

    return TfidfVectorizer(
        token_pattern=_WORD, strip_accents="unicode", sublinear_tf=True, **options
    )


def items_of(cell: str, separator: str) -> list[str]:
    """Of a list as Python, JSON, NumPy or SQL writes it, or of one without brackets."""
    if cell[:1] + cell[-1:] in ("[]", "{}") or re.fullmatch(r"\(.*,.*\)", cell):
        with contextlib.suppress(ValueError, TypeError):
            return [str(item).strip() for item in json.loads(cell) if cell[0] == "["]
        cell = cell[1:-1]
    return [item for piece in re.split(separator, cell) if (item := piece.strip(" '\"\n"))]
