"""Lists the nodes most like a node, or suggests links for it."""

import argparse
import re
import sys
from pathlib import Path

from sgrl_dgl import cli
from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import collect_notes
from sgrl_dgl.text_tables import aligned


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser_of("similar", __doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the --out of train or embed")
    add("node", nargs="?", metavar="NODE", help="an id or a name; without it, every node, as CSV")
    add("--top", type=int, default=10, metavar="K", help="default: 10")
    add("--suggest-links", action="store_true", help="leave out neighbours, and let paths count")
    add(
        "--kind",
        help="list only nodes of this kind (default: a node's own, or for links the other)",
    )
    add("--exact", action="store_true", help="use no index, even for 20,000 nodes or more")
    add("--out", type=Path, metavar="FILE", help="write CSV to this file")
    add("--overwrite", action="store_true", help="replace --out")
    names = parser.add_argument_group("names", "C is a name, or a position from 1.")
    add = names.add_argument
    add("--names", type=Path, metavar="FILE", help="a table of ids and names")
    add("--name-column", metavar="C")
    add("--id-column", metavar="C")
    cli.add_text_flags(names)
    return parser


def similar(args: argparse.Namespace) -> None:
    from sgrl_dgl.runs import ownership
    from sgrl_dgl.runs.lookup import StoredEmbeddings

    if args.names is None and {args.name_column, args.id_column, args.header} != {None}:
        raise InputError("--name-column, --id-column and --header go with --names")
    if args.out and args.out.exists() and not args.overwrite:
        raise InputError(f"{args.out} exists; change --out, or pass --overwrite to replace it")
    if args.out and (args.out.is_dir() or not args.out.parent.is_dir()):
        raise InputError(f"--out must be a file in a folder that exists, got {args.out}")
    if args.out:
        ownership.check_replaceable(args.out, _is_listing(args.out), cli.input_files(args))
    stored = StoredEmbeddings(args.run)
    if args.names:
        from sgrl_dgl.io.node_files import read_names

        with collect_notes() as notes:
            how = args.id_column, args.name_column, cli.header(args), args.encoding
            stored.names = read_names(args.names, list(stored.ids), *how, stored.kinds)
        cli.print_notes(notes, sys.stderr)
    with collect_notes() as notes:
        found = stored.nearest(args.node, args.top, args.suggest_links, args.exact, args.kind)
    cli.print_notes(notes, sys.stderr)
    if args.node is not None and not args.out:
        return print_list(next(found))

    from sgrl_dgl.runs import outputs  # It takes pandas, which doubles the time of a look-up.

    if not args.out:
        return outputs.print_csv(sys.stdout, found)
    texts = *stored.ids, *(() if stored.names is None else stored.names)
    outputs.write_csv(args.out, found, all(map(str.isascii, texts)))
    print(f"The table is in {args.out}")


def _is_listing(path: Path) -> bool:
    """Whether the file is empty, or a table that this command wrote."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(200)
    ours = r'"node","rank","other","score",(.*_name",)?"model_id"\n'
    return not header or re.fullmatch(ours, header) is not None


def print_list(table: dict) -> None:
    if not len(table["rank"]):
        print("There is no other node to list.")
        return
    columns = {"rank": "rank", "score": "score", "other": "id", "other_name": "name"}
    table = table | {"score": map("{:.4f}".format, table["score"])}
    # A control character in a name would be run by the terminal.
    cells = [
        [title, *(str(v) if str(v).isprintable() else ascii(v) for v in table[name])]
        for name, title in columns.items()
        if name in table
    ]
    print(aligned(list(zip(*cells, strict=True))))


def main(argv: list[str] | None = None) -> int:
    return cli.run_command(similar, make_parser().parse_intermixed_args(argv))


if __name__ == "__main__":
    sys.exit(main())
