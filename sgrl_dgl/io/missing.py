"""The spellings that mean "no value", and where each of them does.

The place matters. "none" among numbers is a gap, but it is a fine name for a class, and the
category "NA" may be North America. Stored models rely on the rules for numbers and categories.
"""

from collections.abc import Iterable

import numpy as np

# "numbers":    a column of numbers, dates or lists of numbers; in any letter case
# "labels":     a table's column of labels or splits; exactly as spelled
# "classes":    any class name, also one passed in Python; in any letter case
# "categories": a column of categories or tags; exactly as spelled
_SPELLINGS = {
    "": ("numbers", "labels", "classes", "categories"),
    "\\N": ("numbers", "labels", "categories"),  # SQL dumps write NULL so.
    "N/A": ("numbers", "labels", "classes"),
    "n/a": ("numbers", "labels", "classes"),
    "#N/A": ("numbers", "labels", "classes"),
    "NA": ("numbers", "labels"),
    "NaN": ("numbers", "labels"),
    "nan": ("numbers", "labels"),
    "NULL": ("numbers", "labels"),
    "null": ("numbers", "labels"),
    "?": ("numbers", "labels"),
    "None": ("numbers",),
    "-": ("numbers",),
    ".": ("numbers",),
}


class MissingValues:
    """The spellings that count as missing in one place. Test a single cell with `in`."""

    def __init__(self, place: str, *, ignore_case: bool) -> None:
        spellings = [spelling for spelling, places in _SPELLINGS.items() if place in places]
        if ignore_case:
            spellings = [spelling.casefold() for spelling in spellings]
        self._spellings = frozenset(spellings)
        self._ignore_case = ignore_case

    def __contains__(self, cell: str) -> bool:
        if self._ignore_case:
            cell = cell.casefold()
        return cell in self._spellings

    def mask(self, cells: Iterable[str]) -> np.ndarray:
        """Return a boolean array that is True for each missing cell."""
        if self._ignore_case:
            cells = map(str.casefold, cells)
        return np.fromiter(map(self._spellings.__contains__, cells), dtype=bool)


IN_NUMBERS = MissingValues("numbers", ignore_case=True)
IN_LABELS = MissingValues("labels", ignore_case=False)
IN_CLASSES = MissingValues("classes", ignore_case=True)
IN_CATEGORIES = MissingValues("categories", ignore_case=False)
