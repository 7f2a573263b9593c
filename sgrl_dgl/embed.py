"""Embeds a graph, new nodes included, with a model that is already trained."""

import argparse
import sys
from pathlib import Path

from sgrl_dgl import cli
from sgrl_dgl.estimator import SGRL
from sgrl_dgl.experiments.apply import embed_into
from sgrl_dgl.experiments.folder import RunFolder


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m sgrl_dgl.embed", description=__doc__, allow_abbrev=False
    )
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
    model = SGRL.load(args.model, device=args.device)
    if args.batch_size is not None:
        model.set_params(batch_size=args.batch_size)
    data = cli.load_input(args, mmap=model.batch_size is not None)
    embed_into(RunFolder(args.out, cli.input_files(args)), model, data, args.format, args.overwrite)
    what = "embeddings and predictions" if model._classifier else "embeddings"
    print(f"The {what} of model {model.model_id_} are in {args.out}")


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    return cli.run_command(lambda: embed(args))


if __name__ == "__main__":
    sys.exit(main())
