"""All that reads the files of format 1, the first release's. Nothing else knows of that format.

The rest of the code reads stored settings, models and output folders through the functions here.
They pass today's files on unchanged. docs/formats.md describes the versions.
"""

import copy
import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from sgrl_dgl import ops, storage
from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.errors import InputError
from sgrl_dgl.features import column_types
from sgrl_dgl.features.balancing import summarise_columns
from sgrl_dgl.features.columns import (
    Categories,
    ColumnEncoder,
    Dates,
    Numbers,
    Tags,
    Unused,
    Vectors,
)
from sgrl_dgl.features.host_graph import HostGraph
from sgrl_dgl.features.identifiers import hardly_repeats
from sgrl_dgl.features.preprocessing import Preprocessor
from sgrl_dgl.features.principal import PrincipalProjection
from sgrl_dgl.features.raw import ColumnRule, FeatureTables, KindFeatures
from sgrl_dgl.features.table_encoder import EncodedFeatures, FeatureData, TableEncoder
from sgrl_dgl.io import dates, missing
from sgrl_dgl.io.ids import numbered_ids
from sgrl_dgl.io.lists import is_bracketed
from sgrl_dgl.io.node_features import NodeTable
from sgrl_dgl.io.numbers import is_numeric, parse_floats
from sgrl_dgl.io.table import Column, Table
from sgrl_dgl.matrices import FeatureMatrix, NodeRows
from sgrl_dgl.methods import recipes
from sgrl_dgl.methods.sgrl import PaperSGRL
from sgrl_dgl.model import model_id
from sgrl_dgl.nn.alignment import alignment_loss
from sgrl_dgl.nn.batch import Batch, EncoderInput, SampledBatch
from sgrl_dgl.nn.encoders import Encoder
from sgrl_dgl.nn.features import ALL, Features, Rows
from sgrl_dgl.nn.neighbourhood import Neighbourhood, Unlinked
from sgrl_dgl.nn.seeding import generator
from sgrl_dgl.ops.dense import unit_rows
from sgrl_dgl.training.method import MakeEncoder, Method
from sgrl_dgl.training.settings import Settings

# Models.


def read_settings(state: storage.State) -> Settings:
    """Return the stored settings of a model or a run, of any format."""
    constants = state.get("parts")
    if constants is not None and "lr_decay" in constants:
        return Settings.from_state_dict(state, Format1Constants(**constants))
    return recipes.read_settings(state)


def upgrade_model(state: storage.State) -> storage.State:
    """Return a model file's state with the entries that format 1 lacks."""
    state = dict(state)
    if "model_id" not in state:
        state["model_id"] = model_id(state)
    if state["preprocessing"]["kind"] == PrincipalProjection.KIND:
        state["preprocessing"] = {"trust": 1.0, "likeness": 1.0} | state["preprocessing"]
    return state


def read_table_encoder(state: storage.State) -> TableEncoder:
    """Return a stored `TableEncoder`, of any format."""
    if state.get("columns") is None:
        return _Format1TableEncoder(state["names"], state["fill"], columns={})
    return TableEncoder.from_state_dict(state)


class _Format1TableEncoder(TableEncoder):
    """It has only its features' names, and numbers the columns that a comment names."""

    def transform(self, raw: FeatureData | None) -> EncodedFeatures:
        if isinstance(raw, FeatureTables):
            raw = dataclasses.replace(raw, kinds=[_without_comment_names(k) for k in raw.kinds])
        return super().transform(raw)

    def state_dict(self) -> storage.State:
        return super().state_dict() | {"columns": None}


def _without_comment_names(kind: KindFeatures) -> KindFeatures:
    source = kind.source
    if not isinstance(source, NodeTable) or not source.table.named_by_comment:
        return kind
    table = source.table.with_names(numbered_ids(len(source.table.columns)))
    return dataclasses.replace(kind, source=dataclasses.replace(source, table=table))


# The `fast` recipe. Its weights can't be migrated, so it must never change.

ROWS_PER_STEP = 1024
MIN_CORRELATION = -1e-3  # Below it, neighbours count as unlike each other.
FEW_NEIGHBOURS = 16
COLUMNS_PER_DIRECTION = 6


@dataclass(frozen=True)
class Format1Constants:
    """The fields' names are the stored keys. No release could change their values."""

    rank: int = 128
    taper: float = 0.1
    idf: bool = True
    own_weight: float = 0.8
    wider_target: bool = True
    predictor: bool = False
    lr_decay: float = 0.94  # For each epoch.

    def method_class(self) -> type[Method]:
        return Format1Fast

    def state_dict(self) -> storage.State:
        return dataclasses.asdict(self)


CONSTANTS = Format1Constants()


class Format1Fast(PaperSGRL):
    """Adds unit(Â^k H + H) and `own_weight` times unit(f_θ of the node alone).

    `target_hops` is how far the target looks: 0 for the node alone, 1 as in the paper, or 2.
    """

    DEFAULTS = Settings("fast", 50, 6e-3, 6e-3, hidden_dim=768, momentum=0.98, constants=CONSTANTS)
    TUNED_DEFAULTS: ClassVar = {}
    PRECISIONS = Method.PRECISIONS
    NUM_HEADS = 0

    own_weight: Tensor

    @staticmethod
    def fit_preprocessor(
        settings: Settings, features: NodeRows, graph: HostGraph, sample: np.ndarray | None
    ) -> PrincipalProjection:
        return PrincipalProjection.fit(
            features, graph, CONSTANTS.rank, CONSTANTS.taper, settings.seed, sample
        )

    @staticmethod
    def count_dense_columns(features: FeatureMatrix) -> int:
        return int(np.sum(~summarise_columns(features).is_count))

    @staticmethod
    def projection_rank(settings: Settings) -> int:
        return CONSTANTS.rank

    @staticmethod
    def depth(settings: Settings) -> int:
        return settings.layers + max(settings.hops, 1)  # The target may take a hop of its own.

    @staticmethod
    def steps_per_epoch(settings: Settings, num_nodes: int) -> int:
        return 1

    @staticmethod
    def lr_factor(settings: Settings, epoch: int) -> float:
        return CONSTANTS.lr_decay**epoch

    @classmethod
    def build(
        cls, settings: Settings, preprocessor: Preprocessor, make_encoder: MakeEncoder
    ) -> Method:
        assert isinstance(preprocessor, PrincipalProjection)
        online = make_encoder()
        if isinstance(online, Encoder):
            online.orthogonalise()
        if preprocessor.edge_correlation < MIN_CORRELATION:
            return cls(online, settings.momentum, 2.5 * CONSTANTS.own_weight, target_hops=0)
        # A node's own features weigh the share of their variance that a neighbour's leave open.
        own_weight = CONSTANTS.own_weight * (1 - preprocessor.edge_correlation**2)
        if preprocessor.mean_degree < FEW_NEIGHBOURS:
            return cls(online, settings.momentum, own_weight, target_hops=2)
        # A narrow embedding can't keep their noise apart from what many neighbours tell.
        room = settings.hidden_dim / (COLUMNS_PER_DIRECTION * max(1, preprocessor.out_dim - 1))
        own_weight *= min(1, max(1 / 3, room))
        return cls(online, settings.momentum, own_weight, target_hops=1)

    def __init__(
        self, online: nn.Module, momentum: float, own_weight: float, target_hops: int
    ) -> None:
        super().__init__(online, copy.deepcopy(online), nn.Identity(), momentum)
        self.target_hops = target_hops
        self.register_buffer("own_weight", torch.tensor(own_weight))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        rows: Rows = ALL
        if not isinstance(batch, SampledBatch):
            device = batch.nodes.device
            order = torch.randperm(len(batch.nodes), device=device, generator=generator(device))
            rows = order[:ROWS_PER_STEP]
        target_input = (_nodes_alone, type(batch).encoder_input, type(batch).smoothed_input)
        h_target = self.target(*target_input[self.target_hops](batch), rows)
        h_topology, scattering = self.tcm_scatter(batch, h_target)
        z = unit_rows(h_topology[rows]) + self._own_rows(batch, rows)
        alignment = batch.average(alignment_loss(self.predictor, z, h_target))
        return {"alignment": alignment, "scattering": scattering}

    def embed(self, batch: Batch) -> Tensor:
        h_online = self.online(batch.layers, batch.features)
        return self.after_tcm(batch, ops.tcm(batch.topology, h_online, len(batch.topology)))

    def after_tcm(self, batch: Batch, h_topology: Tensor) -> Tensor:
        own = self._own_rows(batch, ALL)
        # Some columns hold the difference, for a sum alone cancels where neighbours are opposites.
        own[:, 3::4] *= -1
        return unit_rows(h_topology) + own

    def _own_rows(self, batch: Batch, rows: Rows) -> Tensor:
        return self.own_weight * unit_rows(self.online(*_nodes_alone(batch), rows))


def _nodes_alone(batch: Batch) -> EncoderInput:
    """Return the output nodes without any edges."""
    num_outputs = len(batch.nodes)
    no_edges: Neighbourhood = Unlinked.of_size(num_outputs, batch.layers[0].like)
    features = Features(batch.features.tensor[:num_outputs], constant=True)
    return EncoderInput([no_edges] * len(batch.layers), features)


# Runs.

MAX_SINGULAR_CATEGORIES = 50
_FORMAT_2_ID_NAME = re.compile(
    r"(^|[\W_])(u?u?id|key|no|nr|number|account|acct|phone|ssn|isbn|code|serial)\W*$"
)


def num_ranks(run_record: storage.State) -> int:
    """Return how many ranks a run began with. Format 1 knew only one, and did not record it."""
    return run_record.get("ranks", 1)


def column_rule(run_record: storage.State) -> ColumnRule | None:
    """Return the rule by which a run encoded its columns, or None if that is today's."""
    if "column_rules" in run_record:
        return None
    if "column names" in run_record["inputs"]:
        return _format_2_encoder
    return _numbers_or_categories


def began_before_chunks(run_record: storage.State) -> bool:
    """Return whether a run is of format 1, which always read its input whole."""
    return "column names" not in run_record["inputs"]


def _format_2_encoder(table: Table, column: Column, is_requested: bool) -> ColumnEncoder:
    """Return the encoder that a run of format 2 chose. It knew no codes and no declared types."""
    if column.distinct.ndim > 1:
        return Vectors(column.distinct.shape[1])
    numbers: ColumnEncoder = Numbers()
    if not is_requested and _was_identifier(column):
        numbers = Unused("it looks like an identifier")
    if column.numbers is not None:
        return numbers
    filled = column.values[~missing.IN_NUMBERS.mask(column.values)]
    if not np.isnan(parse_floats(filled)).any():
        return numbers

    sample = filled[: column_types.SAMPLE_VALUES]
    if np.mean([dates.is_date(value) for value in sample]) > column_types.MIN_DATES_SHARE:
        try:
            return Dates(dates.decide_day_first(table, column))
        except InputError:  # Dates with points had their day first, and all others their month.
            return Dates(day_first="." in sample[0][:3])
    mostly_numbers = is_numeric(column)
    lists = column_types.fit_vectors(sample) or _format_2_tags(column, mostly_numbers)
    if lists is not None:
        return lists
    if mostly_numbers and not is_requested:
        return numbers
    return column_types.text_or_categories(table, column, filled, is_requested)


def _was_identifier(column: Column) -> bool:
    """Return whether whole numbers hardly repeat, and are named as ids or are long and even."""
    numbers = parse_floats(column.values) if column.numbers is None else column.numbers
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or (numbers % 1).any() or numbers.min() < 0 or not hardly_repeats(column):
        return False
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name or "").lower()
    if _FORMAT_2_ID_NAME.search(name):
        return True
    are_unix_times = numbers.min() > 9e8 and numbers.max() < 2e9
    is_time = are_unix_times or re.search("time|date|created|updated", name)
    if is_time or np.sum(~column.is_empty()) < 30:
        return False
    are_long_and_even = 1e6 < numbers.max() < 4 * np.median(numbers)
    return bool(are_long_and_even and np.mean(numbers % 10 == 0) < 0.5)


def _format_2_tags(column: Column, mostly_numbers: bool) -> Tags | None:
    """Return the encoder of lists in brackets or of recurring tags, or None. Any comma cuts."""
    values = column.values[~missing.IN_CATEGORIES.mask(column.values)]
    if all(map(is_bracketed, values[: column_types.SAMPLE_VALUES])):
        counts = column_types.count_tags(values, ",")
        return Tags(sorted(counts), ",") if counts else None
    for separator in "|;" if mostly_numbers else "|;,":
        if np.mean([separator in value for value in values]) < 0.2:
            continue
        counts = column_types.count_tags(values, separator)
        tags_recur = len(counts) <= 0.8 * counts.total()
        if counts and (tags_recur or (separator == "|" and len(counts) < 100)):
            return Tags(sorted(counts), separator)
    return None


def _numbers_or_categories(table: Table, column: Column, is_requested: bool) -> ColumnEncoder:
    if is_numeric(column):
        return Numbers()
    if len(column.values) > max(MAX_SINGULAR_CATEGORIES, len(table) / 2):
        return Unused("too many values for categories")
    return Categories([value for value in column.values if value])


def check_finished_run(folder: Path, metrics: storage.State, data: GraphData) -> None:
    """Raise if a finished run had other names or labels, of which format 1 kept no digest."""
    if "sha256" in metrics:
        return
    with storage.corrupt_file_errors(folder):
        source = storage.read_header(folder / storage.MODEL)["source"]
        is_same = source.get("names") == data.feature_names
        predictions = folder / "predictions.csv"
        if data.class_names and data.labels is not None and predictions.exists():
            stored = pd.read_csv(predictions, dtype=str, keep_default_na=False)["given"]
            given = np.array([*data.class_names, ""], object)[data.labels]
            is_same &= np.array_equal(stored.str.removeprefix("'"), given)
    if not is_same:
        raise InputError(f"can't resume {folder}: it has other labels, class names or column names")


# Output folders. In format 1, neither metrics.json nor a study's result file listed any digests.

_OLD_TEMPORARY_NAME = re.compile(r"\.tmp\w{6}")


def is_old_temporary(name: str) -> bool:
    """Return whether this is the name of a file that an earlier release left when killed."""
    return _OLD_TEMPORARY_NAME.fullmatch(name) is not None


def is_old_lock(name: str) -> bool:
    """Return whether this is the name of an earlier release's lock file in a work folder."""
    return name == "lock"


def was_being_published(staged_metrics: storage.State) -> bool:
    """Return whether a staged metrics.json shows that a run of format 1 stopped as it published.

    It kept no journal, and began to publish as soon as that file was staged.
    """
    return bool(staged_metrics) and "sha256" not in staged_metrics


def listed_results(metrics: storage.State, wanted: list[str]) -> Iterable[str]:
    """Return the names of the results that a finished run lists. Format 1 may have any `wanted`."""
    return metrics.get("sha256", wanted)


def complete_digests(listed: dict[str, str], present: dict[str, str]) -> dict[str, str]:
    """Return the digests that a finished run lists or, for format 1, those of its files now."""
    if listed:
        return listed
    return present


def are_unlisted_study_files(record: storage.State, table: Path, plot: Path) -> bool:
    """Return whether a study of format 1 wrote the table and the plot, by the table's last line."""
    if not record or "sha256" in record or not table.is_file():
        return False
    return table.read_bytes().endswith(f"![]({plot.name})\n".encode())


def is_unlisted_result(file: Path, metrics: storage.State, stamp: storage.State) -> bool:
    """Return whether a run of format 1 wrote a result that no manifest lists."""
    if "sha256" in metrics:
        return False
    return _content_shows_its_run(file, stamp.get("model_id"))


def _content_shows_its_run(file: Path, run_model_id: str | None) -> bool:
    """Return whether a result's content proves that the run of this model wrote it."""
    try:
        if file.name == "report.html":
            return f"Model {run_model_id}.".encode() in file.read_bytes()
        if file.name == "splits.csv":
            row = r'"[^\n]*"(,"(train|test|validation|)")+\s+'
            whole = rf'"id"(,"split_\d+")+\s+({row})+'
            return re.fullmatch(whole, file.read_text("utf-8-sig")) is not None
        if file.suffix == ".parquet":
            table = pd.read_parquet(file)
        else:
            table = pd.read_csv(file, dtype=str)
        if file.name == "predictions.csv":
            return table.columns[-1] == "model_id" and set(table["model_id"]) == {run_model_id}
        if file.name == "losses.csv":
            stored = pd.DataFrame(storage.read_header(file.parent / storage.MODEL)["history"])
        else:
            stored = np.load(file.parent / "embeddings.npy", mmap_mode="r")
        values = table.iloc[:, 1:].to_numpy(np.float32)
        return np.array_equal(values, np.asarray(stored, np.float32))
    except (OSError, ValueError, LookupError, ImportError):
        return False
