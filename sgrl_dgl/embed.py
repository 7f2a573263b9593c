"""Embeds a graph, new nodes included, with a model that is already trained."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sgrl_dgl import cli

if TYPE_CHECKING:
    from sgrl_dgl.shares import Ranks


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser_of("embed", __doc__)
    add = parser.add_argument
    add("--model", type=Path, required=True, metavar="DIR", help="a training run's --out")
    add("--out", type=Path, required=True, metavar="DIR", help="where the embeddings go")
    add("--overwrite", action="store_true", help="replace the embeddings in --out")
    add("--batch-size", type=int, metavar="B", help="go layer by layer (default: as in training)")
    cli.add_device_flag(parser)
    cli.add_format_flag(parser)
    cli.add_input_flags(parser, required=True)
    return parser


def embed(args: argparse.Namespace) -> None:
    cli.on_ranks(lead, args)


def lead(args: argparse.Namespace, ranks: "Ranks") -> None:
    from sgrl_dgl.model import load_model
    from sgrl_dgl.runs.embedding import embed_into
    from sgrl_dgl.runs.folder import RunFolder
    from sgrl_dgl.training.devices import choose_device

    model = load_model(args.model, choose_device(args.device), ranks=ranks)
    batch_size = model.settings.batch_size if args.batch_size is None else args.batch_size
    if args.task is None and args.labels and model.classifier:
        args.task = model.classifier.task
    data = cli.load_input(args, batch_size is not None, None, ranks)
    folder = RunFolder(args.out, cli.input_files(args))
    embed_into(folder, model, data, batch_size, args.format, args.overwrite, ranks)
    made = {"embeddings": True, "predictions": model.classifier, "clusters": model.communities}
    what = " and ".join(name for name, is_made in made.items() if is_made)
    print(f"The {what} of model {model.stored_id} are in {args.out}")


def main(argv: list[str] | None = None) -> int:
    return cli.run_command(embed, make_parser().parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
