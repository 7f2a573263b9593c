"""What the commands share: the input flags, messages and exit statuses.

A command imports the library only once its flags are parsed, so that `--help` is instant.
"""

import argparse
import contextlib
import functools
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from sgrl_dgl.errors import InputError, Interrupted, TrainingError
from sgrl_dgl.messages import arg, speaking_flags
from sgrl_dgl.runs import FORMATS

if TYPE_CHECKING:
    from sgrl_dgl.data import GraphData

DATASETS = "demo, physics, cs, photo, computers, cora, citeseer, wikics"
COLUMNS = {
    "source_column": "of the edges' sources",
    "target_column": "of the edges' targets",
    "weight_column": "of the edges' weights, or `none` to ignore them",
    "id_column": "of node ids in --features and --labels",
    "label_column": "of labels",
    "label_id_column": "of node ids in --labels, where it differs",
}
FILE_OPTIONS = ("features", "labels", "ids", "header", *COLUMNS)


def parser_of(command: str, description: str | None) -> argparse.ArgumentParser:
    program = f"python -m sgrl_dgl.{command}"
    return argparse.ArgumentParser(program, description=description, allow_abbrev=False)


def add_input_flags(parser: argparse.ArgumentParser, required: bool = False) -> None:
    group = parser.add_argument_group("input", "docs/files.md describes the formats.")
    add = group.add_mutually_exclusive_group(required=required).add_argument
    default = "" if required else " (default: demo, a small synthetic graph)"
    add("--dataset", metavar="NAME", help=DATASETS + default)
    add("--edges", metavar="FILE", help="an edge list: CSV, TSV, spaced text, Parquet or .npy")
    add("--graph", metavar="FILE", help="a whole graph: gnn-benchmark's .npz, or DGL's own file")
    add = group.add_argument
    add("--features", metavar="FILE", help="a table, .npy, SciPy .npz or JSON lists of ids")
    add("--labels", metavar="FILE", help="a table; for scores and predictions, never for training")
    add("--ids", metavar="FILE", help="the id of each row of a bare --features matrix, one a line")
    add_data_dir_flag(group)

    add = parser.add_argument_group(
        "columns", "Where they can't be told. C is a name, or a position from 1."
    ).add_argument
    for name, meaning in COLUMNS.items():
        add("--" + name.replace("_", "-"), metavar="C", help=f"the column {meaning}")
    add("--header", choices=("yes", "no"), help="whether the text tables start with a header")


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
    return [Path(path) for name in names if (path := vars(args).get(name)) is not None]


def load_input(args: argparse.Namespace, mmap: bool) -> "GraphData":
    from sgrl_dgl.data import load_dataset, load_graph

    options = {name: value for name in FILE_OPTIONS if (value := getattr(args, name)) is not None}
    if args.edges is None and options:
        raise InputError(f"{arg(next(iter(options)))} goes with --edges, which is missing")
    if "header" in options:
        options["header"] = header(args)
    if (path := args.graph if args.edges is None else args.edges) is not None:
        data = load_graph(path, **options, mmap=mmap)
    else:
        data = load_dataset("demo" if args.dataset is None else args.dataset, args.data_dir)
    print(data.describe(), *data.notes, sep="\n  ", flush=True)
    return data


@contextlib.contextmanager
def silenced() -> Iterator[None]:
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
    show_once = functools.cache(lambda text: print(f"warning: {text}", file=sys.stderr))
    try:
        with warnings.catch_warnings(), speaking_flags(vars(args)):
            warnings.showwarning = lambda text, *_: show_once(str(text))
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


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
