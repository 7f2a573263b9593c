"""A study is a grid of cells. Each is measured once, and kept in the study's result file."""

import itertools
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from sgrl_dgl import ops, storage
from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.devices import choose_device
from sgrl_dgl.errors import check_integer
from sgrl_dgl.evaluation.splits import MAX_SPLITS
from sgrl_dgl.runs import ownership
from sgrl_dgl.runs.folder import RunFolder
from sgrl_dgl.runs.manifest import Manifest
from sgrl_dgl.runs.report import plots
from sgrl_dgl.studies.results import (
    Result,
    ResultFile,
    SharedOptions,
    cell_key,
    check_can_write,
    read_results,
)
from sgrl_dgl.training.settings import Options

log = logging.getLogger(__name__)

# The work files of a cell that is observed while it trains.
CHECKPOINT = "checkpoint.safetensors"
CURVE = "curve.json"


@dataclass(frozen=True)
class Cell:
    """One measurement to make: a variant, on a data set, with a seed."""

    data: GraphData
    variant: str
    seed: int
    options: SharedOptions
    device: str
    work: Path  # The folder for its checkpoints.

    def training_options(self, variant_options: Options) -> Options:
        """Return `SGRL`'s arguments for this cell. The variant's override the study's."""
        return {
            "seed": self.seed,
            "epochs": self.options["epochs"],
            "hidden_dim": self.options["hidden_dim"],
            **variant_options,
        }


@dataclass(frozen=True)
class Study:
    """An experiment: its variants, how to measure a cell, and how to show the results."""

    name: str
    default_datasets: tuple[str, ...]
    default_num_seeds: int
    variants: tuple[str, ...]
    measure: Callable[[Cell], Result]
    tables: Callable[[list[Result]], str]  # It returns Markdown.
    figure: Callable[[list[Result]], Figure]

    def run(
        self,
        graphs: Sequence[GraphData],
        num_seeds: int,
        options: SharedOptions,
        device: str,
        out: Path,
        overwrite: bool = False,
    ) -> str:
        """Measure the cells that `out` lacks, and write the table and plot. Return the table."""
        check_integer("runs", num_seeds, 1)
        check_integer("splits", options["splits"], 1, MAX_SPLITS)
        backend = ops.backend_name(choose_device(device))
        work = out / f"{self.name}.work"
        with ownership.lock_folder(out, out / f".{self.name}.lock"):
            result_file = self._open_result_file(out / f"{self.name}.json", options, overwrite)
            if overwrite:
                for folder in work.glob("*"):
                    _delete_cell_files(folder)

            measured = set(map(cell_key, result_file.results))
            cells = []
            for seed, data, variant in itertools.product(range(num_seeds), graphs, self.variants):
                if (data.name, variant, seed) not in measured:
                    folder = work / _folder_name(f"{data.name}-{variant}-{seed}")
                    cells.append(Cell(data, variant, seed, options, device, folder))
            self._measure_cells(cells, backend, result_file)
            ownership.remove_if_empty(work)
            return self._write_table_and_plot(result_file)

    def _open_result_file(self, path: Path, options: SharedOptions, overwrite: bool) -> ResultFile:
        """Return the result file with any results to go on from. Raise if it can't be used."""
        results = []
        if path.exists() and not overwrite:
            results = read_results(path, options, self.variants)
        for number, result in enumerate(results, 1):
            with storage.corrupt_file_errors(f"{path}: result {number}", "remove it"):
                self.tables([result])  # Fail now, not after hours of training.
        return ResultFile(path, options, results, digests=check_can_write(path))

    def _measure_cells(self, cells: list[Cell], backend: str, result_file: ResultFile) -> None:
        """Measure the cells in turn, and store each result before its checkpoints are deleted."""
        for number, cell in enumerate(cells, 1):
            dataset = cell.data.name
            log.info(
                "[%d/%d] %s, %s, seed %d", number, len(cells), dataset, cell.variant, cell.seed
            )
            key = {"dataset": dataset, "variant": cell.variant, "seed": cell.seed}
            result_file.add({**key, "backend": backend, **self.measure(cell)})
            _delete_cell_files(cell.work)

    def _write_table_and_plot(self, result_file: ResultFile) -> str:
        """Write NAME.png and NAME.md, and return the table."""
        text = self.tables(result_file.results)
        plot_name = f"{self.name}.png"
        result_file.write_beside(plot_name, plots.png(self.figure(result_file.results)))
        result_file.write_beside(f"{self.name}.md", f"{text}\n\n![]({plot_name})\n".encode())
        return text


def _delete_cell_files(folder: Path) -> None:
    """Delete what a cell wrote into its work folder, and leave all other files."""
    if not folder.is_dir():
        return
    RunFolder(folder).delete_run()
    if storage.is_our_safetensors(folder / CHECKPOINT):
        (folder / CHECKPOINT).unlink()
    if Manifest.read_if_ours(folder / CURVE, "curve"):
        (folder / CURVE).unlink()
    ownership.remove_if_empty(folder)


def _folder_name(text: str) -> str:
    """Return the text in lower case, with a dash for all but letters and digits."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())
