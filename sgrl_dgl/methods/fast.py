"""The `fast` recipe: four views of a node, side by side. It is ours; see docs/method.md."""

import copy
import dataclasses
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sgrl_dgl import ops
from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.errors import InputError
from sgrl_dgl.features.position import Position, Reader
from sgrl_dgl.features.principal import Principal, count_columns, fit_principal
from sgrl_dgl.features.role import Role
from sgrl_dgl.features.structure import Structure
from sgrl_dgl.matrices import FeatureMatrix
from sgrl_dgl.messages import arg
from sgrl_dgl.methods.base import Method, NewEncoder, Sizes
from sgrl_dgl.methods.sgrl import SGRLModel
from sgrl_dgl.nn.alignment import alignment_loss
from sgrl_dgl.nn.batch import Batch
from sgrl_dgl.nn.draws import dropout
from sgrl_dgl.nn.encoders import Encoder, NodeEncoder
from sgrl_dgl.nn.neighbourhood import Neighbourhood
from sgrl_dgl.ops.dense import unit_rows
from sgrl_dgl.training.settings import OWN_ENCODER, Settings

# An embedding's groups of columns, in order, and the view that each belongs to.
COLUMNS = {
    "neighbourhood": "neighbourhood",
    "learned": "own",
    "given": "own",
    "near": "position",
    "far": "position",
    "role": "role",
}
LEAST_COLUMNS = np.array([16, 16, 16, 16, 16, 4])  # Of each. Fewer would be mostly noise.
MOST_ROLE_COLUMNS = 26
EDGES_PER_STEP, MOST_STEPS = 100, 400
TINY = 1e-4  # Keeps a logarithm finite.


@dataclass(frozen=True)
class FastParts:
    """`Settings.parts`, so a model keeps those that it was made with."""

    # For each of COLUMNS: its share of the width, and the length of its rows.
    shares: tuple[float, ...] = (12, 11, 8, 10, 5, 2)
    weights: tuple[float, ...] = (0.8, 0.8, 0.55, 0.55, 0.4, 0.25)
    bare_shares: tuple[float, ...] = (2, 0, 0, 12, 7, 2)  # For a graph without features.
    bare_weights: tuple[float, ...] = (0.5, 0, 0, 1, 0.9, 0.4)
    least_trust: float = 0.2  # What is left of the features' weights if they look like noise.
    unlike: float = 2  # What the given features gain where neighbours are not alike.
    rank: int = 128
    taper: float = 0.1
    nodes: int = 256  # Of a step.
    dropout: float = 0.3
    uniformity: float = 1.5
    own_centre_away: float = 0.3
    last_lr: float = 0.1  # The share of the learning rates that is left at the end.


def widths(settings: Settings, has_features: bool) -> list[int]:
    """Of each of COLUMNS. What rounding leaves goes to the one with the largest share."""
    shares = np.array(settings.parts.shares if has_features else settings.parts.bare_shares, float)
    shares *= [view not in settings.without for view in COLUMNS.values()]
    if not shares[0 if has_features else 3 :].any():
        left = "every view" if has_features else "position and role, and there are no features"
        raise InputError(f"{arg('without')} leaves out {left}")
    for group in np.argsort(shares, kind="stable"):  # In a narrow embedding, the least make way.
        is_narrow = settings.hidden_dim * shares[group] < LEAST_COLUMNS[group] * shares.sum()
        shares[group] *= not (is_narrow and np.count_nonzero(shares) > 1)
    found = (settings.hidden_dim * shares / shares.sum()).astype(int)
    found[-1] = min(found[-1], MOST_ROLE_COLUMNS)
    found[shares.argmax()] += settings.hidden_dim - found.sum()
    return found.tolist()


class FastModel(SGRLModel):
    """The two views that read features. Position and role are its `structure`.

    The neighbourhood's is SGRL's pair of encoders, without a predictor. `own` reads a node alone.
    """

    DEFAULTS = Settings("fast", 150, 6e-3, 6e-3, hidden_dim=768, momentum=0.98, parts=FastParts())
    TUNED: ClassVar = {}
    WITHOUT: ClassVar = SGRLModel.WITHOUT | {view: {} for view in COLUMNS.values()}
    HEADS = 0
    TRAINS_AS_WELL_IN_BATCHES, EPOCHS_PER_BATCH = True, 8
    PRECISIONS = Method.PRECISIONS

    weights: Tensor  # Of its three groups of columns.

    @classmethod
    def defaults(cls, sizes: Sizes) -> Settings:
        """More steps would learn a few edges by heart, and gain nothing without features."""
        _, edges, features = sizes
        steps = np.clip(edges // EDGES_PER_STEP * (features > 0), cls.DEFAULTS.epochs, MOST_STEPS)
        return dataclasses.replace(cls.DEFAULTS, epochs=int(steps))

    @staticmethod
    def preprocessing(
        settings: Settings, x: FeatureMatrix, graph: Neighbourhood, rows: np.ndarray | None
    ) -> Principal:
        parts = settings.parts
        return fit_principal(x, graph, parts.rank, parts.taper, True, settings.seed, rows)

    @staticmethod
    def dense_columns(x: FeatureMatrix) -> int:
        return int(np.sum(~count_columns(x)[0]))

    @staticmethod
    def projection(settings: Settings) -> int:
        return settings.parts.rank

    @staticmethod
    def structure_width(settings: Settings, has_features: bool) -> int:
        return sum(widths(settings, has_features)[3:])

    @staticmethod
    def structure(
        settings: Settings, inputs: Inputs, graph: Neighbourhood, read: Reader | None
    ) -> Structure:
        *_, near, far, role = widths(settings, read is not None)
        weights = settings.parts.bare_weights if read is None else settings.parts.weights
        return Structure(
            np.array(weights[3:5] * (near > 0) + weights[5:] * (role > 0)),
            Position.fit(inputs, graph, read, near, far, settings.seed) if near else None,
            Role.fit(inputs, graph, role) if role else None,
        )

    @classmethod
    def build(cls, settings: Settings, preprocessor: Any, encoder: NewEncoder) -> Method:
        parts, has_features = settings.parts, isinstance(preprocessor, Principal)
        width, learned, given, *_ = widths(settings, has_features)
        spare = max(0, given - preprocessor.out_dim)
        learned, given = learned + spare, given - spare
        weights = np.array((parts.weights if has_features else parts.bare_weights)[:3], float)
        if has_features:  # Features that might be noise must not drown the structure.
            weights *= parts.least_trust + (1 - parts.least_trust) * preprocessor.trust
            weights[2] *= 1 + parts.unlike * (preprocessor.trust - preprocessor.likeness)
        # A user's encoder is promised `hidden_dim`.
        online = encoder() if settings.encoder == OWN_ENCODER else encoder(width=max(1, width))
        if isinstance(online, Encoder):
            online.orthogonalise()
        own = NodeEncoder(preprocessor.out_dim, learned) if learned else None
        return cls(online, own, (width, learned, given), weights, settings)

    @staticmethod
    def depth(settings: Settings) -> int:
        return settings.layers + max(settings.hops, 1)  # The target takes a hop of its own.

    @staticmethod
    def steps_per_epoch(settings: Settings, nodes: int) -> int:
        return 1  # On a sample of the nodes.

    @staticmethod
    def decay(settings: Settings, epoch: int) -> float:
        return settings.parts.last_lr ** (epoch / max(1, settings.epochs))

    def __init__(
        self,
        online: nn.Module,
        own: NodeEncoder | None,
        widths: tuple[int, int, int],
        weights: np.ndarray,
        settings: Settings,
    ) -> None:
        super().__init__(online, copy.deepcopy(online), nn.Identity(), settings.momentum)
        self.own, self.widths, self.parts = own, widths, settings.parts
        self.scatters = settings.target_lr > 0
        self.register_buffer("weights", torch.from_numpy(weights))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """TCM takes one random walk from each node, so a step's cost is the same on any graph."""
        nodes, parts = batch.some_nodes(self.parts.nodes), self.parts
        pairs, average = _pairs(len(nodes), batch.nodes.device), batch.average

        walked = batch.with_walks(nodes, len(batch.topology))
        h_online = self.online(batch.layers, batch.features, walked)
        h_target = self.target(*batch.view(2), walked[: len(nodes)])
        h_topology, scattering = ops.tcm_scatter(pairs, h_online, h_target, average=average)
        losses = {"alignment": average(alignment_loss(self.predictor, h_topology, h_target))}
        u = unit_rows(h_topology)
        uniformity, attraction = _uniformity(u, u), {}

        if self.own is not None:
            x = batch.features.tensor[batch.with_walks(nodes, 1)]
            u = unit_rows(self.own(dropout(x, parts.dropout)))
            sums, centre_away = ops.tcm_scatter(pairs, u, u, average=average)
            closeness = sums.square().sum(1) / 4  # (1 + cos) / 2, of a node and its neighbour.
            attraction = {"attraction": average(-(closeness + TINY).log().mean())}
            scattering = scattering + parts.own_centre_away * centre_away
            uniformity = uniformity + _uniformity(*u.chunk(2))

        spread = {"scattering": scattering, "uniformity": parts.uniformity * average(uniformity)}
        if not self.scatters:  # They are still logged.
            spread = {name: term.detach() + 0 * term for name, term in spread.items()}
        return losses | spread | attraction

    def parameter_groups(self) -> dict[str, Iterable[nn.Parameter]]:
        own = [] if self.own is None else self.own.parameters()
        return {"online": [*self.online.parameters(), *own], "target": self.target.parameters()}

    def before_tcm(self, batch: Batch, h_online: Tensor) -> Tensor:
        if h_online.shape[1] != (width := self.widths[0]):
            h_online = F.adaptive_avg_pool1d(h_online, max(1, width))[:, :width]
        if self.own is None:
            return h_online
        return torch.cat([h_online, self.own(batch.features.tensor[: len(h_online)])], 1)

    def output(self, batch: Batch, h_topology: Tensor) -> Tensor:
        given = batch.features.tensor[: len(h_topology), : self.widths[2]]
        views = *h_topology.split([*self.widths[:2]], 1), given
        return torch.cat([w * unit_rows(h) for w, h in zip(self.weights, views, strict=True)], 1)


def _uniformity(u: Tensor, others: Tensor) -> Tensor:
    """-mean log (1 - cos) / 2, over the pairs of different rows."""
    return -((1 - u @ others.T) / 2 + TINY).log().fill_diagonal_(0).mean()


@functools.lru_cache(maxsize=8)
def _pairs(count: int, device: torch.device) -> ops.Adjacency:
    """The block from [nodes, their partners] to the nodes. All steps share it."""
    return ops.Adjacency(sp.eye_array(count, 2 * count, k=count)).to(device)
