"""Gathers the faults of a table's columns, so that one error names them all."""

import contextlib
import shlex
from collections.abc import Iterator

from sgrl_dgl.errors import InputError
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.messages import arg

MAX_FAULTS_SHOWN = 20


class ColumnFaults:
    """The errors that columns have raised so far.

    `may_drop` says whether a faulty column can be left out, as it can in training.
    """

    def __init__(self, *, may_drop: bool) -> None:
        self._may_drop = may_drop
        self._errors: list[InputError] = []
        self._choices: list[str | int] = []
        self._has_frame = False

    @contextlib.contextmanager
    def catch(self, table: Table, column: Column) -> Iterator[None]:
        """Keep an `InputError` from the block as this column's fault, and go on."""
        try:
            yield
        except InputError as error:
            self._errors.append(error)
            self._choices.append(table.choice_of(column))
            self._has_frame |= str(table.path) == "features"

    def raise_any(self) -> None:
        """Raise one error with every fault, if there is any."""
        if not self._errors:
            return
        lines = [str(error) for error in self._errors[:MAX_FAULTS_SHOWN]]
        if len(self._errors) > MAX_FAULTS_SHOWN:
            lines.append(f"And {len(self._errors) - MAX_FAULTS_SHOWN:,} more.")
        if self._may_drop:
            lines.append(self._advice_to_drop())
        if len(self._errors) > 1:
            raise InputError("\n".join([f"{len(self._errors):,} columns can't be read.", *lines]))
        error = self._errors[0]  # It keeps its class, and any readings.
        error.args = (". ".join(line.removesuffix(".") for line in lines),)
        raise error

    def _advice_to_drop(self) -> str:
        choices = list(dict.fromkeys(self._choices))
        if arg("drop_columns").startswith("--"):
            argument = arg("drop_columns", shlex.join(map(str, choices)))
        else:
            argument = arg("drop_columns", choices)
        if self._has_frame:
            argument += " to load_graph, or call the frame's drop"
        what = "the column" if len(choices) == 1 else "these columns"
        return f"To go without {what}, add {argument}."
