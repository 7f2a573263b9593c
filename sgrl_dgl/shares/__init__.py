"""A graph whose nodes are divided among ranks. One process is the case of one share."""

from sgrl_dgl.shares.ranks import ALONE, Ranks
from sgrl_dgl.shares.rows import Share, Spread, joined, own, share_of

__all__ = ["ALONE", "Ranks", "Share", "Spread", "joined", "own", "share_of"]
