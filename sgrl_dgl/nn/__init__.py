"""Encoders, aggregation, batches and losses. Nothing here reads or writes a file."""

from typing import TYPE_CHECKING, Any

from sgrl_dgl import methods
from sgrl_dgl.nn.alignment import Predictor, alignment_loss, ema_update
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.encoders import Encoder

if TYPE_CHECKING:
    from sgrl_dgl.methods.sgrl import SGRLModel

__all__ = ["Batch", "Encoder", "Predictor", "SGRLModel", "alignment_loss", "ema_update"]


def __getattr__(name: str) -> Any:
    if name == "SGRLModel":  # It is built from these parts, so it can't be imported before them.
        return methods.find("sgrl", "paper")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
