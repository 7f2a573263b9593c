"""Formats 1 and 2 had no unit for the edges' weights, and read no other column of the edges."""

from sgrl_dgl import storage
from sgrl_dgl.data.builder import EdgeSet
from sgrl_dgl.data.weight_unit import WeightUnit


class WeightsAsGiven(WeightUnit):
    """Leaves every graph's weights as they are."""

    def fitted_to(self, edges: EdgeSet) -> WeightUnit:
        return self

    def apply(self, edges: EdgeSet) -> EdgeSet:
        return edges

    def state_dict(self) -> storage.State:
        return {}


def read_weight_unit(record: storage.State) -> WeightUnit:
    """Return the unit of a stored model or run, of any format."""
    if "weight_unit" not in record:
        return WeightsAsGiven()
    return WeightUnit(record["weight_unit"])


def reads_edge_attributes(record: storage.State) -> bool:
    """Return whether a stored run uses its edges' other columns. They came with the unit."""
    return "weight_unit" in record
