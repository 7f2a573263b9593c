"""The one class behind every JSON record in an output folder. docs/formats.md gives their keys."""

import json
from dataclasses import dataclass
from pathlib import Path

from sgrl_dgl import storage
from sgrl_dgl.errors import InputError
from sgrl_dgl.storage import State


@dataclass(frozen=True)
class Manifest:
    """A JSON record in an output folder, which may list files with their SHA-256.

    These are `metrics.json`, `stamp.json`, the ledger `run.json`, the journal `replaced.json`, and
    the files of a study. A manifest with an empty record is false: it stands for a missing one.
    """

    path: Path
    record: State

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        """Read a manifest. Raise if it is missing, damaged, too new or not from sgrl_dgl."""
        try:
            text = path.read_text(encoding="utf-8")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"{path} can't be read: {error}") from error
        return cls(path, storage.parse_record(text, path))

    @classmethod
    def read_if_ours(cls, path: Path, *required_keys: str) -> "Manifest":
        """Read a manifest. Return an empty one if it can't be read, or lacks one of the keys."""
        try:
            manifest = cls.read(path)
        except InputError:
            return cls(path, {})
        if all(key in manifest.record for key in required_keys):
            return manifest
        return cls(path, {})

    def __bool__(self) -> bool:
        return bool(self.record)

    @property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of each file that it lists, by the file's name."""
        digests = self.record.get("sha256")
        return digests if isinstance(digests, dict) else {}

    def with_digests(self, digests: dict[str, str]) -> "Manifest":
        """Return a copy that lists these files, and no others."""
        return Manifest(self.path, self.record | {"sha256": digests})

    def matches(self, name: str) -> bool:
        """Return whether the file of this name beside the manifest is listed, and is unchanged."""
        file = self.path.parent / name
        return file.is_file() and storage.file_digest(file) == self.digests.get(name)

    def write(self) -> None:
        """Replace the manifest's file in one step, with indented JSON."""
        record = storage.with_format_version(self.record)
        text = json.dumps(record, indent=2, allow_nan=False)
        storage.write_bytes(self.path, f"{text}\n".encode())

    def write_compact(self, list_key: str) -> None:
        """Write it on one line, but for the list under `list_key`, whose items get a line each."""
        record = storage.with_format_version(self.record)
        items = ",\n".join(json.dumps(item, allow_nan=False) for item in record.pop(list_key))
        head = json.dumps(record).removesuffix("}")
        storage.write_bytes(self.path, f'{head}, "{list_key}": [\n{items}\n]}}\n'.encode())
