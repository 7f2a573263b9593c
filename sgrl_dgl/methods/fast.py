"""The `fast` recipe, which is this project's own: several views of a node, side by side.

`features/views/` has the views. This file trains the encoders that two of them read.
docs/method.md gives the losses.
"""

import copy
import dataclasses
import functools
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sgrl_dgl import ops
from sgrl_dgl.data.graph_data import GraphSize
from sgrl_dgl.features.balancing import summarise_columns
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.preprocessing import Preprocessor
from sgrl_dgl.features.principal import PrincipalProjection
from sgrl_dgl.features.views import VIEWS
from sgrl_dgl.features.views.base import EncoderView, FeatureQuality, GraphView
from sgrl_dgl.features.views.stack import GraphViewStack
from sgrl_dgl.matrices import FeatureMatrix, NodeRows
from sgrl_dgl.methods.fast_constants import FastConstants
from sgrl_dgl.methods.sgrl import PaperSGRL
from sgrl_dgl.nn.alignment import alignment_loss
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.encoders import Encoder, NodeEncoder
from sgrl_dgl.nn.seeding import dropout
from sgrl_dgl.ops.dense import unit_rows
from sgrl_dgl.storage import State
from sgrl_dgl.training.method import MakeEncoder, Method
from sgrl_dgl.training.settings import USER_ENCODER, Settings

# One step for so many edges, within these bounds. More would learn a few edges by heart.
EDGES_PER_STEP = 100
MIN_STEPS = 150
MAX_STEPS = 400
LOG_EPSILON = 1e-4  # Keeps a logarithm finite.


class _ViewLosses(NamedTuple):
    """The terms that train one encoder."""

    pull: Tensor  # Draws a node toward its neighbours: the alignment, or the attraction.
    scattering: Tensor
    uniformity: Tensor  # Over this process's nodes only.


class FastSGRL(PaperSGRL):
    """`online` and `target` are SGRL's pair of encoders, without a predictor, for the neighbourhood
    view. `own` reads each node alone, for the own view.

    An epoch is one step on a few random nodes, so it costs the same on any graph.
    """

    DEFAULTS = Settings(
        "fast",
        epochs=MIN_STEPS,
        online_lr=6e-3,
        target_lr=6e-3,
        hidden_dim=768,
        momentum=0.98,
        constants=FastConstants.from_views(),
    )
    TUNED_DEFAULTS: ClassVar = {}
    ABLATIONS: ClassVar = PaperSGRL.ABLATIONS | {view.name: {} for view in VIEWS}
    PRECISIONS = Method.PRECISIONS
    TRAINS_AS_WELL_IN_BATCHES = True
    EPOCHS_PER_BATCH = 8
    NUM_HEADS = 0

    weights: Tensor  # The length of a row in each block of the encoder views.

    @classmethod
    def defaults(cls, size: GraphSize) -> Settings:
        defaults = cls.DEFAULTS
        if size.relations > 1 or size.edge_summaries:
            constants = FastConstants.from_views(size.relations > 1, size.edge_summaries > 0)
            defaults = dataclasses.replace(defaults, constants=constants)
        if size.features == 0:  # More steps gain nothing there.
            return defaults
        steps = min(max(size.edges // EDGES_PER_STEP, MIN_STEPS), MAX_STEPS)
        return dataclasses.replace(defaults, epochs=steps)

    @staticmethod
    def read_constants(state: State) -> FastConstants:
        return FastConstants.from_state_dict(state)

    @staticmethod
    def fit_preprocessor(
        settings: Settings, features: NodeRows, graph: HostGraph, sample: np.ndarray | None
    ) -> PrincipalProjection:
        constants = FastConstants.of(settings)
        unskew = constants.unskews_columns
        return PrincipalProjection.fit(
            features, graph, constants.rank, constants.taper, settings.seed, sample, unskew
        )

    @staticmethod
    def count_dense_columns(features: FeatureMatrix) -> int:
        return int(np.sum(~summarise_columns(features).is_count))

    @staticmethod
    def projection_rank(settings: Settings) -> int:
        return FastConstants.of(settings).rank

    @staticmethod
    def graph_views(settings: Settings, has_features: bool) -> GraphViewStack:
        views = FastConstants.of(settings).views(settings, has_features)
        return GraphViewStack([view for view in views if isinstance(view, GraphView)])

    @staticmethod
    def depth(settings: Settings) -> int:
        return settings.layers + max(settings.hops, 1)  # The target takes a hop of its own.

    @staticmethod
    def steps_per_epoch(settings: Settings, num_nodes: int) -> int:
        return 1

    @staticmethod
    def lr_factor(settings: Settings, epoch: int) -> float:
        return FastConstants.of(settings).final_lr_factor ** (epoch / max(1, settings.epochs))

    @classmethod
    def build(
        cls, settings: Settings, preprocessor: Preprocessor, make_encoder: MakeEncoder
    ) -> Method:
        neighbourhood_view, own_view = _fit_encoder_views(settings, preprocessor)
        if settings.encoder == USER_ENCODER:
            online = make_encoder()  # A user's factory is promised `hidden_dim`.
        else:
            online = make_encoder(width=max(1, neighbourhood_view.encoder_width))
            assert isinstance(online, Encoder)
            online.orthogonalise()
        own = None
        if own_view.encoder_width:
            width = own_view.encoder_width
            hidden_width = min(width, FastConstants.of(settings).max_own_hidden_width or width)
            own = NodeEncoder(preprocessor.out_dim, hidden_width, width)
        return cls(online, own, [neighbourhood_view, own_view], settings)

    def __init__(
        self,
        online: nn.Module,
        own: NodeEncoder | None,
        views: list[EncoderView],
        settings: Settings,
    ) -> None:
        super().__init__(online, copy.deepcopy(online), nn.Identity(), settings.momentum)
        self.own = own
        self.views = views  # For `online`, then for `own`.
        self.constants = FastConstants.of(settings)
        self.trains_on_scattering = settings.target_lr > 0
        weights = [weight for view in views for weight in view.block_weights]
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float64))

    def parameter_groups(self) -> dict[str, Iterable[nn.Parameter]]:
        online = list(self.online.parameters())
        if self.own is not None:
            online += self.own.parameters()
        return {"online": online, "target": self.target.parameters()}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        constants = self.constants
        nodes = batch.sample_outputs(constants.nodes_per_step)
        alignment, scattering, uniformity = self._neighbourhood_losses(batch, nodes)
        own_terms = {}
        if self.own is not None:
            own = self._own_losses(self.own, batch, nodes)
            own_terms["attraction"] = own.pull
            scattering = scattering + constants.own_scattering_weight * own.scattering
            uniformity = uniformity + own.uniformity
        uniformity = constants.uniformity_weight * batch.average(uniformity)

        if not self.trains_on_scattering:
            scattering = _with_zero_gradient(scattering)
            uniformity = _with_zero_gradient(uniformity)
        terms = {"alignment": alignment, "scattering": scattering, "uniformity": uniformity}
        return terms | own_terms

    def _neighbourhood_losses(self, batch: Batch, nodes: np.ndarray) -> _ViewLosses:
        """The paper's losses, with the end of one random walk from each node in place of Â^k."""
        count = len(nodes)
        rows = batch.starts_and_ends(nodes, steps=len(batch.topology))
        h_online = self.online(batch.layers, batch.features, rows)  # [2 count, width]
        h_target = self.target(*batch.smoothed_input(), rows[:count])  # [count, width]
        h_topology, scattering = ops.tcm_scatter(
            _start_to_end(count, batch.nodes.device), h_online, h_target, average=batch.average
        )
        alignment = batch.average(alignment_loss(self.predictor, h_topology, h_target))
        u = unit_rows(h_topology)
        return _ViewLosses(alignment, scattering, _uniformity(u, u))

    def _own_losses(self, own: NodeEncoder, batch: Batch, nodes: np.ndarray) -> _ViewLosses:
        """Draw each node toward one random neighbour, and push all other pairs apart."""
        x = batch.features.tensor[batch.starts_and_ends(nodes, steps=1)]
        u = unit_rows(own(dropout(x, self.constants.dropout)))  # The nodes, then their neighbours.
        pair_sums, scattering = ops.tcm_scatter(
            _start_to_end(len(nodes), batch.nodes.device), u, u, average=batch.average
        )
        closeness = pair_sums.square().sum(1) / 4  # (1 + cos) / 2, for unit rows.
        attraction = batch.average(-(closeness + LOG_EPSILON).log().mean())
        return _ViewLosses(attraction, scattering, _uniformity(*u.chunk(2)))

    def embed(self, batch: Batch) -> Tensor:
        h = self.before_tcm(batch, self.online(batch.layers, batch.features))
        return self.after_tcm(batch, ops.tcm(batch.topology, h, len(batch.topology)))

    def before_tcm(self, batch: Batch, h_online: Tensor) -> Tensor:
        """Set both encoders' outputs side by side, so that one pass over the edges smooths both."""
        width = self.views[0].encoder_width
        if h_online.shape[1] != width:  # No columns, or a user's encoder beside other views.
            h_online = F.adaptive_avg_pool1d(h_online, max(1, width))[:, :width]
        if self.own is None:
            return h_online
        h_own = self.own(batch.features.tensor[: len(h_online)])
        return torch.cat([h_online, h_own], 1)

    def after_tcm(self, batch: Batch, h_topology: Tensor) -> Tensor:
        """Let each view make its blocks, and scale their rows to the blocks' weights."""
        features = batch.features.tensor[: len(h_topology)]
        outputs = h_topology.split([view.encoder_width for view in self.views], 1)
        blocks = []
        for view, output in zip(self.views, outputs, strict=True):
            blocks += view.transform(output, features)
        weighted = zip(self.weights, blocks, strict=True)
        return torch.cat([weight * unit_rows(block) for weight, block in weighted], 1)


def _fit_encoder_views(settings: Settings, preprocessor: Preprocessor) -> list[EncoderView]:
    """Return the neighbourhood view and the own view, weighted by how good the features look."""
    constants = FastConstants.of(settings)
    has_features = isinstance(preprocessor, PrincipalProjection)
    all_views = constants.views(settings, has_features)
    views = [view for view in all_views if isinstance(view, EncoderView)]
    if isinstance(preprocessor, PrincipalProjection):
        floor = constants.min_feature_weight
        heterophily = preprocessor.trust - preprocessor.homophily
        quality = FeatureQuality(
            width=preprocessor.out_dim,
            weight_factor=floor + (1 - floor) * preprocessor.trust,
            heterophily_factor=1 + constants.heterophily_gain * heterophily,
        )
        for view in views:
            view.fit(quality)
    return views


def _uniformity(u: Tensor, others: Tensor) -> Tensor:
    """Return the mean of -log((1 - cos) / 2), over the pairs of different unit rows."""
    return -((1 - u @ others.T) / 2 + LOG_EPSILON).log().fill_diagonal_(0).mean()


def _with_zero_gradient(term: Tensor) -> Tensor:
    """Keep the term's value for the log. A gradient of 0 still reaches each of its parameters, as
    data-parallel training requires."""
    return term.detach() + 0 * term


@functools.lru_cache(maxsize=8)
def _start_to_end(count: int, device: torch.device) -> ops.Adjacency:
    """Return the block that gives each of `count` starts the row of its walk's end.

    Its inputs are the starts, then the ends. With it, TCM adds the two rows of each walk.
    """
    return ops.Adjacency(sp.eye_array(count, 2 * count, k=count)).to(device)
