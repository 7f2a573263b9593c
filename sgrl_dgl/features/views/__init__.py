"""The views of a node that the `fast` recipe sets side by side. docs/method.md describes them."""

from sgrl_dgl.features.views.attributes import AttributesView
from sgrl_dgl.features.views.base import View
from sgrl_dgl.features.views.neighbourhood import NeighbourhoodView
from sgrl_dgl.features.views.own import OwnView
from sgrl_dgl.features.views.position import PositionView
from sgrl_dgl.features.views.relations import RelationsView
from sgrl_dgl.features.views.role import RoleView
from sgrl_dgl.features.views.topics import TopicsView

# Add a new view at the end: a stored model lists its blocks' shares and weights in this order, and
# so gives no columns to a view that came after it. In the output, all encoder views come first.
VIEWS: tuple[type[View], ...] = (
    NeighbourhoodView,
    OwnView,
    PositionView,
    RoleView,
    TopicsView,
    RelationsView,
    AttributesView,
)
