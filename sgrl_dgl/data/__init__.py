"""`GraphData`, and the ways to one: from files and frames, from Python's graph objects, by name."""

from sgrl_dgl.features.preprocessing import fit_preprocessor

__all__ = ["fit_preprocessor"]
