"""A run's results for people to read: tables of text, plots and the HTML page."""

import importlib.util

from sgrl_dgl.errors import InputError


def require_matplotlib() -> None:
    """Raise if matplotlib, which is optional, is not installed."""
    if importlib.util.find_spec("matplotlib") is None:
        raise InputError("plots need matplotlib; run `pip install matplotlib`")
