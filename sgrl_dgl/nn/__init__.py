"""Encoders, aggregation, batches and losses. Nothing here reads or writes a file."""

from sgrl_dgl.nn.alignment import Predictor, alignment_loss, ema_update
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.encoders import Encoder
from sgrl_dgl.nn.sgrl_model import SGRLModel

__all__ = ["Batch", "Encoder", "Predictor", "SGRLModel", "alignment_loss", "ema_update"]
