"""Claiming an output folder, staging results and publishing them.

A command prepares its results in `checkpoint/`, so earlier ones stay whole until new ones replace
them. The record that lists them, `metrics.json` or else `stamp.json`, is the last file to arrive.
"""

import contextlib
import logging
import os
import re
import uuid
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from sgrl_dgl import compat, runs, storage
from sgrl_dgl.errors import InputError
from sgrl_dgl.runs import METRICS, STAMP, ownership

log = logging.getLogger(__name__)

RESULTS = (
    METRICS, STAMP, *runs.EMBEDDINGS.values(), runs.NODE_IDS, runs.GRAPH, runs.PREDICTIONS,
    storage.MODEL, storage.CLASSIFIER, runs.LOSSES, runs.SPLITS, runs.REPORT, runs.CLUSTERS,
    storage.COMMUNITIES,
)  # fmt: skip
_WORK_FILES = r"run\.json|run-\d+\.safetensors|replaced\.json|lock"


def new_folder_under_runs(name: str) -> Path:
    stem = re.split("[ .]", name)[0] or "run"
    return Path("runs", f"{stem}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}")


@contextlib.contextmanager
def locked(mark: Path, out: Path) -> Iterator[None]:
    """Proves `out` writable, and keeps other commands from it."""
    lock = filelock.FileLock(mark)
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"another run is writing to {out}; change --out") from error
    except OSError as error:
        raise InputError(f"can't write to {out} ({error.strerror}); change --out") from error
    try:
        yield
    finally:
        lock.release()


def remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


class RunFolder:
    """`inputs` are the files that the command reads."""

    def __init__(self, path: Path, inputs: Collection[Path] = ()) -> None:
        self.path, self.inputs = path, inputs
        self.work = path / "checkpoint"
        self.staged = self.work / "results"
        self.ledger = self.work / "run.json"
        self._lock = self.work / ".sgrl_dgl.lock"  # It also marks the folder as ours.
        self._journal = self.work / "replaced.json"  # While the staged results move up.

    def checkpoint(self, run: int) -> Path:
        return self.work / f"run-{run}.safetensors"

    def has_progress(self) -> bool:
        saved = any(self.work.glob("run-*.safetensors")) or any(self.staged.glob("[!.]*"))
        return saved and self.ledger.exists()

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Within the block, no other command writes here. A run with no progress leaves no trace,
        except one that was stopped: `--resume` needs its ledger."""
        self._check_work()
        created = [folder for folder in (self.work, self.path) if not folder.exists()]
        created = [self.work, *created] if self._work_is_ours() else created
        with locked(self._lock, self.path):
            stopped = self.ledger.exists()
            try:
                self.staged.mkdir(exist_ok=True)
                staged = ownership.record_in(self.staged / METRICS)
                if self._journal.exists() or (staged and "sha256" not in staged):
                    self._move_up()
                yield
            except KeyboardInterrupt:
                stopped = self.ledger.exists()
                raise
            finally:
                stopped = stopped and self.ledger.exists()
                if not (stopped or self.has_progress() or self._journal.exists()):
                    self.discard_progress()
                    self._lock.unlink(missing_ok=True)
                    for folder in self.staged, *created:
                        remove_if_empty(folder)

    def claimed_if(self, is_main: bool) -> contextlib.AbstractContextManager[None]:
        """Of the processes of one job, only the main one claims the folder."""
        return self.claimed() if is_main else contextlib.nullcontext()

    def _work_is_ours(self) -> bool:
        return bool(
            self._lock.exists()
            or ownership.record_in(self.ledger, "finished", "inputs")
            or ownership.record_in(self._journal, "outdated")
            or any(map(storage.is_ours, self.work.glob("run-*.safetensors")))
        )

    def _check_work(self) -> None:
        for path in self.inputs:
            if path.resolve().is_relative_to(self.work.resolve()):
                raise InputError(f"{path} is an input, but {self.work} is for a run's progress")
        in_use = any(self.work.iterdir()) if self.work.is_dir() else os.path.lexists(self.work)
        if in_use and not self._work_is_ours():
            raise InputError(f"{self.work} is not from sgrl_dgl; move it, or change --out")

    def own(self) -> dict[str, str]:
        """The results here that are as sgrl_dgl wrote them, with their digests."""
        records = {
            STAMP: ownership.record_in(self.path / STAMP, "model_id", "sha256"),
            METRICS: ownership.record_in(self.path / METRICS, "settings", "inputs"),
        }
        listed = ownership.digests_in(records[STAMP]) | ownership.digests_in(records[METRICS])
        replaced = ownership.digests_in(ownership.record_in(self._journal))
        found = {}
        for name in RESULTS:
            if (file := self.path / name).is_symlink() or not file.is_file():
                continue
            digest = storage.file_digest(file)
            if (
                digest in (listed.get(name), replaced.get(name))
                or records.get(name)
                or storage.is_ours(file)
                or (
                    name not in listed
                    and "sha256" not in records[METRICS]
                    and compat.shows_its_run(file, records[STAMP].get("model_id"))
                )
            ):
                found[name] = digest
        return found

    def check_room(self, names: Iterable[str], overwrite: bool = True) -> dict[str, str]:
        """Raises unless files of these names may be written. Gives `own`."""
        own = self.own()
        for name in names:
            ownership.check_replaceable(self.path / name, name in own, self.inputs)
        results = [name for name in own if not ownership.is_input(self.path / name, self.inputs)]
        if results and not overwrite:
            raise InputError(
                f"{self.path} already holds results ({', '.join(results)}); "
                "change --out, or pass --overwrite to replace them"
            )
        return own

    def discard_progress(self) -> None:
        results = "|".join(map(re.escape, RESULTS))
        for folder, names in (self.staged, results), (self.work, _WORK_FILES):
            for file in sorted(folder.glob("*"), key=lambda file: file == self._journal):
                if re.fullmatch(f"{storage.TEMPORARY}|{names}", file.name):
                    file.unlink()

    def publish(self, name: str, record: dict[str, Any]) -> None:
        """Replaces the earlier results with the staged ones, and with their record."""
        digests = self._staged_digests()
        digests.pop(name, None)
        own = self.check_room([*digests, name])
        storage.write_record(self.staged / name, record | {"sha256": digests})
        stale = (set(RESULTS) - {*digests, name}) & {file.name for file in self.path.iterdir()}
        for kept in sorted(stale):
            if kept not in own or ownership.is_input(self.path / kept, self.inputs):
                log.info("%s is not from this run, and stays as it is", self.path / kept)
                own.pop(kept, None)
        outdated = sorted(stale & own.keys())
        storage.write_record(self._journal, {"sha256": own, "outdated": outdated})
        self._move_up()

    def add(self, metrics: dict[str, Any]) -> None:
        """Adds the staged results to those of a finished run."""
        if digests := self._staged_digests():
            own = self.check_room(digests)
            listed = ownership.digests_in(metrics) or {k: v for k, v in own.items() if k != METRICS}
            storage.write_record(self.path / METRICS, metrics | {"sha256": listed | digests})
            for name in digests:
                (self.staged / name).replace(self.path / name)

    def _staged_digests(self) -> dict[str, str]:
        known = ownership.digests_in(ownership.record_in(self.staged / STAMP))
        rest = [name for name in RESULTS if name not in known and (self.staged / name).exists()]
        return known | {name: storage.file_digest(self.staged / name) for name in rest}

    def _move_up(self) -> None:
        """If it is cut short, the next command to claim the folder finishes it."""
        names = [name for name in RESULTS if (self.staged / name).exists()]  # The record first.
        own, journal = self.check_room(names), ownership.record_in(self._journal)
        for name in journal.get("outdated", ()):
            if name in own and own[name] == journal["sha256"].get(name):
                ownership.check_replaceable(self.path / name, True, self.inputs)
                (self.path / name).unlink()
        if names:
            (self.path / names[0]).unlink(missing_ok=True)
        for name in reversed(names):
            (self.staged / name).replace(self.path / name)
        self.discard_progress()
