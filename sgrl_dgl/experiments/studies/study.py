"""A study is a list of cells. Each is measured once, and kept in the study's result file."""

import logging
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from sgrl_dgl import ops, storage
from sgrl_dgl.data import GraphData
from sgrl_dgl.errors import InputError, whole_number
from sgrl_dgl.estimator import SGRL
from sgrl_dgl.evaluation import plots
from sgrl_dgl.experiments.studies.results import Result, key, read_results, rounded, write_results
from sgrl_dgl.training.devices import choose_device

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """What all the cells of one result file have in common. None is the recipe's value."""

    epochs: int | None = None
    hidden_dim: int | None = None
    splits: int = 5


@dataclass(frozen=True)
class Cell:
    data: GraphData
    variant: str
    seed: int
    options: Options
    device: str
    work: Path  # For its checkpoints.

    def estimator(self, settings: dict[str, Any]) -> SGRL:
        shared = {"epochs": self.options.epochs, "hidden_dim": self.options.hidden_dim}
        return SGRL(seed=self.seed, device=self.device).set_params(**shared | settings)


@dataclass(frozen=True)
class Study:
    name: str
    datasets: tuple[str, ...]  # By default.
    runs: int  # By default.
    variants: tuple[str, ...]
    measure: Callable[[Cell], Result]
    tables: Callable[[list[Result]], str]
    figure: Callable[[list[Result]], "Figure"]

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
        plots.require_matplotlib()
        whole_number("runs", runs, 1)
        whole_number("splits", options.splits, 1)
        backend = ops.backend_name(choose_device(device))
        work, path = out / f"{self.name}.work", out / f"{self.name}.json"
        with _locked(out / f".{self.name}.lock"):
            if overwrite:
                shutil.rmtree(work, ignore_errors=True)
            results = self._earlier(path, options) if path.exists() and not overwrite else []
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
                write_results(path, vars(options), results)
                shutil.rmtree(cell.work, ignore_errors=True)
            if work.is_dir() and not any(work.iterdir()):
                work.rmdir()
            text = self.tables(results)
            storage.write_bytes(out / f"{self.name}.png", plots.png(self.figure(results)))
            storage.write_bytes(
                out / f"{self.name}.md", f"{text}\n\n![]({self.name}.png)\n".encode()
            )
        return text

    def _earlier(self, path: Path, options: Options) -> list[Result]:
        results = read_results(path, vars(options), self.variants)
        for number, result in enumerate(results, 1):
            try:  # Now, rather than after hours of training.
                self.tables([result])
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(
                    f"{path}: result {number} is damaged ({error!r}); "
                    "remove it, and it is measured again"
                ) from error
        return results


def _locked(path: Path) -> filelock.AcquireReturnProxy:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"this study is already running in {path.parent}") from error
    except OSError as error:
        raise InputError(
            f"can't write to {path.parent} ({error.strerror}); change --out"
        ) from error


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())
