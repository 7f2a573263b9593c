"""Trains SGRL on a graph, scores the embeddings and writes them to a folder."""

import argparse
import sys
from pathlib import Path

from sgrl_dgl import methods
from sgrl_dgl.commands import console, flags
from sgrl_dgl.errors import InputError
from sgrl_dgl.runs import CHECKPOINT_SECONDS


def make_parser() -> argparse.ArgumentParser:
    parser = flags.make_parser("train", __doc__)
    flags.add_input_flags(parser)
    _add_training_flags(parser)
    _add_scoring_flags(parser)
    _add_output_flags(parser)
    return parser


def _add_training_flags(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each of `SGRL`'s arguments."""
    add = parser.add_argument_group("training", "By default, the recipe's values.").add_argument
    add("--method", choices=methods.NAMES, default="sgrl", help="sgrl (default), or a baseline")
    add("--recipe", choices=methods.RECIPES, default="auto", help="a set of defaults; default auto")
    add("--epochs", type=int, metavar="N")
    add("--hidden-dim", type=int, metavar="D", help="the width of the embeddings")
    add("--hops", type=int, metavar="K", help="the hops of the topology-based constraint")
    add("--online-lr", type=float, metavar="X", help="for the online encoder and the predictor")
    add("--target-lr", type=float, metavar="X", help="for the target encoder")
    add("--momentum", type=float, metavar="X", help="the share of the target that EMA keeps")
    add("--encoder", choices=("gcn", "sage"), default="gcn", help="GCN (default) or GraphSAGE")
    add("--layers", type=int, metavar="L", help="the encoder's depth")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add(
        "--align-to",
        type=Path,
        metavar="RUN",
        help="put the embeddings in this earlier run's space",
    )
    add(
        "--precision",
        choices=methods.PRECISIONS,
        default="float32",
        help="bfloat16 is for the paper recipe, and tf32 for a GPU (default: float32)",
    )
    flags.add_device_flag(parser)

    add = parser.add_argument_group("ablations and baselines").add_argument
    add(
        "--without",
        nargs="+",
        action="extend",
        metavar="PART",
        help="leave out sgrl's tcm, ema or rsm; a view of the fast recipe, such as neighbourhood, "
        "own, position, role or topics; or bgrl's batch-norm",
    )
    for flag in "--drop-edges", "--drop-features":
        add(
            flag,
            type=float,
            nargs="+",
            metavar="P",
            help="in each augmented graph of grace and bgrl",
        )
    add("--temperature", type=float, metavar="T", help="of grace's InfoNCE")

    add = parser.add_argument_group("large graphs", "See docs/scaling.md.").add_argument
    add(
        "--batch-size",
        type=int,
        metavar="B",
        help="nodes a step; an epoch is then a pass over all nodes, or one step in the fast recipe",
    )
    add(
        "--fanout",
        type=int,
        nargs="+",
        metavar="F",
        help="neighbours drawn a hop; -1 for all (default: 10)",
    )


def _add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("scoring")
    add = group.add_mutually_exclusive_group().add_argument
    add("--train-fraction", type=float, metavar="F", help="the probe's share of labels (0.1)")
    add("--labels-per-class", type=int, metavar="N", help="or its number for each class")
    add("--split-file", type=Path, metavar="FILE", help="or a table of ids and their parts")
    add = group.add_argument
    add("--splits", type=int, metavar="N", help="random splits for each run (default: 10)")
    add("--runs", type=int, default=1, metavar="R", help="pool the scores of R seeds (default: 1)")
    add("--no-eval", action="store_true", help="don't score labels")
    add("--eval-links", action="store_true", help="score a second model on held-out edges")


def _add_output_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    add = group.add_argument
    add("--out", type=Path, metavar="DIR", help="default: a new folder under runs/")
    flags.add_format_flag(group)
    flags.add_positive_flag(group)
    add("--clusters", metavar="K|auto", help="write each node's community to clusters.csv")
    add("--report", action="store_true", help="write report.html; needs matplotlib")
    add("--write-splits", action="store_true", help="write splits.csv, for --split-file")
    add(
        "--checkpoint-seconds",
        type=float,
        default=CHECKPOINT_SECONDS,
        metavar="T",
        help=f"default: {CHECKPOINT_SECONDS}",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="go on from the checkpoint in --out")
    add("--overwrite", action="store_true", help="replace the run in --out")


def train(args: argparse.Namespace) -> None:
    """Check the flags that need no input, and hand over to `commands/training.py`."""
    if args.resume and args.out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    if not args.checkpoint_seconds >= 0:
        raise InputError(f"--checkpoint-seconds must be 0 or more, got {args.checkpoint_seconds}")

    from sgrl_dgl.commands.job import start_job
    from sgrl_dgl.commands.training import run_training

    with start_job(args) as job:
        run_training(job)


def main(argv: list[str] | None = None) -> int:
    return console.run_command(train, make_parser().parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
