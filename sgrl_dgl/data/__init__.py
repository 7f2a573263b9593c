"""`GraphData`, and the ways to one: from files, from Python's objects and by name."""

from sgrl_dgl.data.datasets import load_dataset
from sgrl_dgl.data.graph_data import GraphData, Split
from sgrl_dgl.data.load import load_graph
from sgrl_dgl.features.paper import fit_preprocessor

__all__ = ["GraphData", "Split", "fit_preprocessor", "load_dataset", "load_graph"]
