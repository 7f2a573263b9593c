"""What the commands share: the input flags, messages and exit statuses.

A command imports the library only once its flags are parsed, so that `--help` is instant.
"""

import argparse
import contextlib
import dataclasses
import importlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from sgrl_dgl.errors import InputError, Interrupted, TrainingError
from sgrl_dgl.messages import arg, arguments_as_flags, collect_notes
from sgrl_dgl.runs import FORMATS

if TYPE_CHECKING:
    from sgrl_dgl.data import GraphData
    from sgrl_dgl.data.sources import Sources
    from sgrl_dgl.features.assembly import Rule
    from sgrl_dgl.shares import Ranks

DATASETS = "demo, physics, cs, photo, computers, cora, citeseer, wikics"
COLUMNS = {
    "source_column": "of the edges' sources",
    "target_column": "of the edges' targets",
    "weight_column": "of the edges' weights, or `none` to ignore them",
    "time_column": "of the edges' times; --eval-links then holds out the latest",
    "id_column": "of node ids in --features and --labels",
    "label_column": "of labels; with --task multilabel, also several, as A,B,C",
    "label_id_column": "of node ids in --labels, where it differs",
}
FILE_OPTIONS = (
    "features",
    "labels",
    "ids",
    "kinds",
    "use_columns",
    "drop_columns",
    "task",
    *COLUMNS,
)
DATA_FLAGS = {
    *FILE_OPTIONS,
    "dataset",
    "data_dir",
    "model",
    "split_file",
    "names",
    "name_column",
    "kind",
}
_warned: set[str] = set()


def parser_of(command: str, description: str | None) -> argparse.ArgumentParser:
    program = f"python -m sgrl_dgl.{command}"
    parser = argparse.ArgumentParser(program, description=description, allow_abbrev=False)
    parser.register("action", None, _Store)
    return parser


class _Store(argparse.Action):
    """Stores a flag's value. Unlike argparse's own action, it never drops an earlier one silently.

    Scripts often override a setting by repeating its flag, so there the last value counts. Two
    names of data more likely mean "both", so those are refused.
    """

    last_namespace: argparse.Namespace | None = None

    def __call__(self, parser: Any, args: Any, value: Any, flag: Any = None) -> None:
        earlier = getattr(args, self.dest)
        if self.last_namespace is args and earlier != value:
            if self.dest in DATA_FLAGS:
                parser.error(f"{flag} is given twice, with different values; keep one")
            print(f"warning: {flag} is given twice; {value} replaces {earlier}", file=sys.stderr)
        self.last_namespace = args
        setattr(args, self.dest, value)


def add_input_flags(parser: argparse.ArgumentParser, required: bool = False) -> None:
    group = parser.add_argument_group("input", "docs/files.md describes the formats.")
    add = group.add_mutually_exclusive_group(required=required).add_argument
    default = "" if required else " (default: demo, a small synthetic graph)"
    add("--dataset", metavar="NAME", help=DATASETS + default)
    for flag, meaning in {
        "--edges": "an edge list: text, Parquet, Excel, JSON or .npy; repeat it to join several",
        "--graph": "a graph: GraphML, GEXF, GML, Pajek, .mtx, .mat, .npz …",
    }.items():
        add(flag, action="append", metavar="FILE", help=meaning)
    add = group.add_argument
    for flag, meaning in {
        "--features": "a table, .npy, SciPy .npz or JSON lists of ids",
        "--labels": "a table; for scores and predictions, never for training",
    }.items():
        add(flag, action=_OneForEachKind, metavar="[KIND=]FILE", help=meaning)
    what = "whether a label is a class, a number or several tags (default: classification)"
    add("--task", choices=("classification", "regression", "multilabel"), help=what)
    two = "the two ends are different kinds of node, such as user and movie"
    add("--kinds", nargs=2, metavar=("SOURCE", "TARGET"), help=two)
    add("--ids", metavar="FILE", help="the id of each row of a bare --features matrix, one a line")
    add_data_dir_flag(group)

    columns = parser.add_argument_group("columns", "C is a name, or a position from 1.")
    add = columns.add_argument
    for name, meaning in COLUMNS.items():
        add("--" + name.replace("_", "-"), metavar="C", help=f"the column {meaning}")
    for flag, meaning in ("--use-columns", "only these"), ("--drop-columns", "none of these"):
        add(flag, nargs="+", action="extend", metavar="C", help=f"make features of {meaning}")
    add_text_flags(columns)


def add_text_flags(group: argparse._ActionsContainer) -> None:
    group.add_argument("--header", choices=("yes", "no"), help="whether a table has a header")
    group.add_argument("--encoding", metavar="NAME", help="of text files, such as shift_jis")


class _OneForEachKind(argparse.Action):
    """Gives a path, or {kind: path}. A file whose own name has a = is taken as it is."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: Any = None) -> None:
        before, (kind, mark, path) = getattr(args, self.dest), value.partition("=")
        if mark and not os.path.exists(value) and os.sep not in kind:
            if isinstance(before, str) or kind in (before or {}):
                parser.error(f"{flag} takes one KIND=FILE for each kind")
            value = (before or {}) | {kind: path}
        elif before not in (None, value):
            parser.error(f"{flag} takes one FILE, or else a KIND=FILE for each kind")
        setattr(args, self.dest, value)


def add_data_dir_flag(group: argparse._ActionsContainer) -> None:
    meaning = "take --dataset from here, with no download (or set SGRL_DATA_DIR)"
    group.add_argument("--data-dir", metavar="DIR", help=meaning)


def add_device_flag(group: argparse._ActionsContainer) -> None:
    group.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")


def add_format_flag(group: argparse._ActionsContainer) -> None:
    meaning = "also write the embeddings as a table with ids"
    group.add_argument("--format", choices=FORMATS, default="npy", help=meaning)


def header(args: argparse.Namespace) -> bool | None:
    return None if args.header is None else args.header == "yes"


def input_files(args: argparse.Namespace) -> list[Path]:
    names = "edges", "graph", "features", "labels", "ids", "split_file", "names", "model"
    paths = []
    for name in names:
        given = vars(args).get(name) or []
        if isinstance(given, dict):
            given = list(given.values())
        paths += given if isinstance(given, list) else [given]
    return [Path(path) for path in paths]


def load_input(
    args: argparse.Namespace, mmap: bool, rule: "Rule | None", ranks: "Ranks", whole: str = ""
) -> "GraphData":
    """`rule` fits the encoders of the columns. Without one they are left to a stored model.

    `whole` is any reason against reading the files in pieces.
    """
    from sgrl_dgl.data import load, load_dataset
    from sgrl_dgl.data.sources import Sources

    options = {name: value for name in FILE_OPTIONS if (value := getattr(args, name)) is not None}
    if paths := args.edges or args.graph:
        path = paths[0] if len(paths) == 1 else paths
        sources = Sources(path, **options, header=header(args), encoding=args.encoding, mmap=mmap)
        # A stored model's encoders may read a table in ways that the pieces' reader does not know.
        is_plain = rule is not None or sources.features is None or sources.maps_features
        is_large = ranks.count > 1 or (mmap and is_plain)
        data = _in_pieces(sources, ranks, rule is not None, whole) if is_large else None
        if data is None:
            with collect_notes() as notes:
                data = load.joined(sources)
                data = dataclasses.replace(load.encoded(data, rule) if rule else data, notes=notes)
    elif misplaced := [name for name in options if options[name] != "classification"]:
        raise InputError(f"{arg(misplaced[0])} goes with --edges, which is missing")
    else:
        data = load_dataset("demo" if args.dataset is None else args.dataset, args.data_dir)
    print(data.describe(), flush=True)
    print_notes(data.notes)
    return data


def _in_pieces(
    sources: "Sources", ranks: "Ranks", for_training: bool, whole: str
) -> "GraphData | None":
    from sgrl_dgl.data.load_shares import load_shares
    from sgrl_dgl.io.pieces import Unsuited

    try:
        if whole:
            raise Unsuited(whole)
        with collect_notes() as notes:
            return dataclasses.replace(load_shares(sources, ranks, for_training), notes=notes)
    except Unsuited as cause:
        if ranks.count > 1:
            print(f"rank 0 reads the whole input and then divides it, since {cause}", flush=True)
        return None


def on_ranks(
    command: Callable[[argparse.Namespace, "Ranks"], None], args: argparse.Namespace
) -> None:
    """Rank 0 runs the command, and any others that torchrun started help it."""
    # Now, so that no rank keeps the others waiting with its imports.
    importlib.import_module("sgrl_dgl.runs.parts")
    from sgrl_dgl.training import distributed

    with (
        distributed.joined(vars(args)) as ranks,
        _silenced() if ranks.rank else contextlib.nullcontext(),
    ):
        ranks.by_leader(lambda: command(args, ranks))


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """For the ranks that follow: they print only errors."""
    logging.getLogger("sgrl_dgl").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        yield


def run_command(command: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> int:
    """Shows the library's log and warnings as plain lines, and turns errors into exit statuses."""
    logger, handler = logging.getLogger("sgrl_dgl"), logging.StreamHandler(sys.stdout)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    _warned.clear()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack the letters of an id.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), arguments_as_flags(vars(args)):
            warnings.showwarning = lambda text, *_: _warn_once(str(text))
            command(args)
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (TrainingError, OSError) as error:
        file = getattr(error, "filename", None)
        return _fail(f"error: {file}: {error.args[-1]}" if file else f"error: {error}", 1)
    except MemoryError:
        flags = {"hidden_dim": "; lower --hidden-dim", "batch_size": "; try a small --batch-size"}
        return _fail("error: out of memory" + "".join(v for k, v in flags.items() if k in args), 1)
    except Interrupted as stop:
        return _fail(f"{stop}. To go on, repeat the command{stop.flags}", stop.exit_status)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 0


def _warn_once(text: str) -> None:
    if text not in _warned:
        _warned.add(text)
        print(f"warning: {text}", file=sys.stderr)


def print_notes(notes: list[str], file: IO[str] | None = None) -> None:
    """But for those that were warnings too."""
    print(
        *(f"  {note}\n" for note in notes if note not in _warned),
        sep="",
        end="",
        file=file,
        flush=True,
    )


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
