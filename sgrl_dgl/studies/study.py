"""A study is a list of cells. Each is measured once, and kept in the study's result file."""

import hashlib
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sgrl_dgl import ops, storage
from sgrl_dgl.data.graph_data import GraphData
from sgrl_dgl.devices import choose_device
from sgrl_dgl.errors import check_integer
from sgrl_dgl.evaluation.splits import MAX_SPLITS
from sgrl_dgl.runs import ownership
from sgrl_dgl.runs.folder import RunFolder, locked, remove_if_empty
from sgrl_dgl.runs.report import plots
from sgrl_dgl.studies.results import Result, key, read_results, rounded, write_results

log = logging.getLogger(__name__)

CHECKPOINT, CURVE = "checkpoint.safetensors", "curve.json"  # Of a cell that is observed.
Options = dict[str, Any]  # The epochs, hidden_dim and splits of all cells of a result file.


@dataclass(frozen=True)
class Cell:
    data: GraphData
    variant: str
    seed: int
    options: Options
    device: str
    work: Path  # For its checkpoints.

    def chosen(self, variant: dict[str, Any]) -> dict[str, Any]:
        shared = {name: self.options[name] for name in ("epochs", "hidden_dim")}
        return {"seed": self.seed, **shared, **variant}


@dataclass(frozen=True)
class Study:
    name: str
    datasets: tuple[str, ...]  # By default.
    runs: int  # By default.
    variants: tuple[str, ...]
    measure: Callable[[Cell], Result]
    tables: Callable[[list[Result]], str]
    figure: Callable[[list[Result]], Figure]

    def run(
        self,
        graphs: Sequence[GraphData],
        runs: int,
        options: Options,
        device: str,
        out: Path,
        overwrite: bool = False,
    ) -> str:
        """Measures the cells that `out` lacks, and returns the Markdown that it wrote."""
        check_integer("runs", runs, 1)
        check_integer("splits", options["splits"], 1, MAX_SPLITS)
        backend = ops.backend_name(choose_device(device))
        work, path = out / f"{self.name}.work", out / f"{self.name}.json"
        with locked(out / f".{self.name}.lock", out):
            results = self._earlier(path, options) if path.exists() and not overwrite else []
            digests = self._replaceable(path)
            for folder in work.glob("*") if overwrite else ():
                _clear(folder)
            done = set(map(key, results))
            todo = [
                Cell(data, v, seed, options, device, work / _slug(f"{data.name}-{v}-{seed}"))
                for seed in range(runs)
                for data in graphs
                for v in self.variants
                if (data.name, v, seed) not in done
            ]
            for number, cell in enumerate(todo, 1):
                which = {"dataset": cell.data.name, "variant": cell.variant, "seed": cell.seed}
                log.info("[%d/%d] %s, %s, seed %d", number, len(todo), *which.values())
                results.append(rounded({**which, "backend": backend, **self.measure(cell)}))
                write_results(path, options, results, digests)
                _clear(cell.work)
            remove_if_empty(work)
            text = self.tables(results)
            for name, content in {
                f"{self.name}.png": plots.png(self.figure(results)),
                f"{self.name}.md": f"{text}\n\n![]({self.name}.png)\n".encode(),
            }.items():
                (out / name).unlink(missing_ok=True)  # So that no file is ever without its digest.
                digests[name] = hashlib.sha256(content).hexdigest()
                write_results(path, options, results, digests)
                storage.write_bytes(out / name, content)
        return text

    def _replaceable(self, path: Path) -> dict[str, str]:
        """The digests of the table and the plot beside the result file, which must be ours."""
        record = ownership.record_in(path, "options", "results")
        ownership.check_replaceable(path, bool(record))
        table, plot = path.with_suffix(".md"), path.with_suffix(".png")
        found = {file.name: storage.file_digest(file) for file in (table, plot) if file.is_file()}
        listed = ownership.digests_in(record)
        if record and "sha256" not in record and table.is_file():  # Then its last line tells.
            listed = found if table.read_bytes().endswith(f"![]({plot.name})\n".encode()) else {}
        for file in table, plot:
            ownership.check_replaceable(file, found.get(file.name, "") == listed.get(file.name))
        return found

    def _earlier(self, path: Path, options: Options) -> list[Result]:
        results = read_results(path, options, self.variants)
        for number, result in enumerate(results, 1):
            with storage.corrupt_file_errors(f"{path}: result {number}", "remove it"):
                self.tables([result])  # Now, rather than after hours of training.
        return results


def _clear(folder: Path) -> None:
    """Deletes what a cell wrote."""
    if folder.is_dir():
        with (run := RunFolder(folder)).claimed():
            run.discard_progress()
            for name in run.own():
                (folder / name).unlink()
        if storage.is_ours(checkpoint := folder / CHECKPOINT):
            checkpoint.unlink()
        if ownership.record_in(curve := folder / CURVE, "curve"):
            curve.unlink()
        remove_if_empty(folder)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())
