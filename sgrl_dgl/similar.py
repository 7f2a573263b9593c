"""Lists the nodes most like a node, or suggests links for it."""

import argparse
import re
import sys
from pathlib import Path

import pandas as pd

from sgrl_dgl import cli
from sgrl_dgl.data.node_files import read_names
from sgrl_dgl.errors import InputError
from sgrl_dgl.evaluation.summary import aligned
from sgrl_dgl.experiments import outputs, ownership
from sgrl_dgl.experiments.lookup import Lookup
from sgrl_dgl.experiments.vectors import Vectors


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m sgrl_dgl.similar", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the --out of train or embed")
    add("node", nargs="?", metavar="NODE", help="an id or a name; without it, every node, as CSV")
    add("--top", type=int, default=10, metavar="K", help="default: 10")
    add(
        "--suggest-links",
        action="store_true",
        help="leave out existing neighbours, and let short paths count",
    )
    add("--out", type=Path, metavar="FILE", help="write CSV to this file")
    add("--overwrite", action="store_true", help="replace --out")
    add = parser.add_argument_group("names", "C is a name, or a position from 1.").add_argument
    add("--names", type=Path, metavar="FILE", help="a table of ids and names")
    add("--name-column", metavar="C")
    add("--id-column", metavar="C")
    add("--header", choices=("yes", "no"), help="whether it starts with a header")
    return parser


def similar(args: argparse.Namespace) -> None:
    if args.names is None and {args.name_column, args.id_column, args.header} != {None}:
        raise InputError("--name-column, --id-column and --header go with --names")
    if args.out and args.out.exists() and not args.overwrite:
        raise InputError(f"{args.out} exists; change --out, or pass --overwrite to replace it")
    if args.out and (args.out.is_dir() or not args.out.parent.is_dir()):
        raise InputError(f"--out must be a file in a folder that exists, got {args.out}")
    if args.out:
        ownership.check_replaceable(args.out, _is_listing(args.out), cli.input_files(args))
    vectors, names = Vectors(args.run), None
    if args.names:
        notes: list[str] = []
        columns = args.id_column, args.name_column
        names = read_names(args.names, vectors.node_ids, *columns, cli.header(args), notes)
        sys.stderr.writelines(f"{note}\n" for note in notes)
    tables = Lookup(vectors, names).tables(args.node, args.top, args.suggest_links)

    if args.out:
        texts = *vectors.node_ids, *(() if names is None else names)
        outputs.write_csv(args.out, tables, all(map(str.isascii, texts)))
        print(f"The table is in {args.out}")
    elif args.node is None:
        outputs.print_csv(sys.stdout, tables)
    else:
        print_list(next(tables))


def _is_listing(path: Path) -> bool:
    """Whether the file is empty, or a table that this command wrote."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(200)
    return not header or bool(
        re.fullmatch(r'"node","rank","other","score",(.*_name",)?"model_id"\n', header)
    )


def print_list(table: pd.DataFrame) -> None:
    if table.empty:
        print("There is no other node to list.")
        return
    columns = {"rank": "rank", "score": "score", "other": "id", "other_name": "name"}
    table = table.assign(score=table["score"].map("{:.4f}".format))
    # A control character in a name would be run by the terminal.
    cells = [
        [title, *(str(v) if str(v).isprintable() else ascii(v) for v in table[name])]
        for name, title in columns.items()
        if name in table
    ]
    print(aligned(list(zip(*cells, strict=True))))


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_intermixed_args(argv)
    return cli.run_command(lambda: similar(args))


if __name__ == "__main__":
    sys.exit(main())
