"""Protocols, controls and diagnostics for embeddings, ours or not."""

from sgrl_dgl.evaluation.scores import Scores, evaluate
from sgrl_dgl.tasks.neighbours import most_similar, suggest_links

__all__ = ["Scores", "evaluate", "most_similar", "suggest_links"]
