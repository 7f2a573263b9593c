"""Lists within one cell, such as "a|b" or "[0.5, 1.5]"."""

import contextlib
import json
import re

NUMBER_SEPARATOR = r"[\s,;|]+"
_TUPLE = re.compile(r"\(.*,.*\)")


def is_bracketed(cell: str) -> bool:
    """Return whether the cell stands in square or curly brackets."""
    return cell[:1] + cell[-1:] in ("[]", "{}")


def split_list(cell: str, separator: str) -> list[str]:
    """Return the items of a list as Python, JSON, NumPy or SQL writes it, or of a bare one.

    `separator` is a regular expression. JSON needs none.
    """
    if is_bracketed(cell) or _TUPLE.fullmatch(cell):
        with contextlib.suppress(ValueError):
            parsed = json.loads(cell)
            if not isinstance(parsed, list):  # A JSON object has no items.
                return []
            return [str(item).strip() for item in parsed]
        cell = cell[1:-1]
    items = [piece.strip(" '\"\n") for piece in re.split(separator, cell)]
    return [item for item in items if item]
