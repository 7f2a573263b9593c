"""Trains SGRL on a graph, scores the embeddings and writes them to a folder."""

import argparse
import dataclasses
import sys
from pathlib import Path

from sgrl_dgl import cli
from sgrl_dgl.data.node_files import read_splits
from sgrl_dgl.errors import InputError
from sgrl_dgl.estimator import SGRL
from sgrl_dgl.evaluation.summary import summaries
from sgrl_dgl.experiments.extras import Extras
from sgrl_dgl.experiments.folder import new_folder_under_runs
from sgrl_dgl.experiments.interrupts import Interrupted
from sgrl_dgl.experiments.outputs import PREDICTIONS, REPORT, SPLITS
from sgrl_dgl.experiments.run import Experiment
from sgrl_dgl.experiments.scoring import Protocol
from sgrl_dgl.experiments.watch import CHECKPOINT_SECONDS
from sgrl_dgl.nn.encoders import LAYERS
from sgrl_dgl.training import distributed
from sgrl_dgl.training.settings import METHODS, RECIPES, WITHOUT

SHARED_BATCH_SIZE = 1024


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m sgrl_dgl.train", description=__doc__, allow_abbrev=False
    )
    cli.add_input_flags(parser)

    add = parser.add_argument_group(
        "training", "Unless given, a value is the recipe's."
    ).add_argument
    add("--method", choices=tuple(METHODS), default="sgrl", help="sgrl (default), or a baseline")
    add("--recipe", choices=RECIPES, default="auto", help="the set of defaults (default: auto)")
    add("--epochs", type=int, metavar="N")
    add("--hidden-dim", type=int, metavar="D", help="the width of the embeddings")
    add("--hops", type=int, metavar="K", help="the hops of the topology-based constraint")
    add("--online-lr", type=float, metavar="X", help="for the online encoder and the predictor")
    add("--target-lr", type=float, metavar="X", help="for the target encoder")
    add("--momentum", type=float, metavar="X", help="the share of the target that EMA keeps")
    add("--encoder", choices=tuple(LAYERS), default="gcn", help="GCN (default) or GraphSAGE")
    add("--layers", type=int, metavar="L", help="the encoder's depth")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    cli.add_device_flag(parser)

    add = parser.add_argument_group("ablations and baselines").add_argument
    add(
        "--without",
        nargs="+",
        action="extend",
        choices=tuple(WITHOUT),
        metavar="PART",
        help="leave out sgrl's tcm, ema or rsm, or bgrl's batch-norm",
    )
    for what in "edges", "features":
        add(
            f"--drop-{what}", type=float, nargs="+", metavar="P", help="in each view of grace, bgrl"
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

    group = parser.add_argument_group("scoring")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--train-fraction",
        type=float,
        metavar="F",
        help="the probe's share of labels (default: 0.1)",
    )
    add("--labels-per-class", type=int, metavar="N", help="or its number for each class")
    add(
        "--split-file",
        type=Path,
        metavar="FILE",
        help="or a table of ids and train, test, validation",
    )
    add = group.add_argument
    add("--splits", type=int, metavar="N", help="random splits for each run (default: 10)")
    add("--runs", type=int, default=1, metavar="R", help="pool the scores of R seeds (default: 1)")
    add("--no-eval", action="store_true", help="don't score labels")
    add(
        "--eval-links",
        action="store_true",
        help="train without 10%% of the edges, and score on them",
    )

    group = parser.add_argument_group("output")
    group.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder under runs/")
    cli.add_format_flag(group)
    group.add_argument("--report", action="store_true", help="write report.html; needs matplotlib")
    group.add_argument(
        "--write-splits", action="store_true", help="write splits.csv, for --split-file"
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="go on from the checkpoint in --out")
    add("--overwrite", action="store_true", help="replace the run in --out")
    add = group.add_argument
    add(
        "--checkpoint-seconds",
        type=float,
        default=CHECKPOINT_SECONDS,
        metavar="T",
        help="default: %(default)s",
    )
    return parser


def train(args: argparse.Namespace) -> None:
    if args.resume and args.out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    if not args.checkpoint_seconds >= 0:
        raise InputError(f"--checkpoint-seconds must be 0 or more, got {args.checkpoint_seconds}")
    with distributed.joined(args.device) as ranks:
        if ranks.rank == 0:
            lead(make_experiment(args, ranks), args)
        else:
            with cli.silenced():
                make_experiment(args, ranks).runner.follow()


def make_experiment(args: argparse.Namespace, ranks: distributed.Ranks) -> Experiment:
    if ranks.count > 1 and args.batch_size is None:
        if args.method != "sgrl":
            raise InputError(f"only sgrl trains on several ranks, but the method is {args.method}")
        args.batch_size = SHARED_BATCH_SIZE
        print(f"{ranks.count} ranks share batches of {args.batch_size:,} nodes (--batch-size)")
    estimator = SGRL(**{name: v for name, v in vars(args).items() if name in SGRL().get_params()})
    data = cli.load_input(args, mmap=args.batch_size is not None)
    if data.features is None:
        print("  spectral features stand in, so the model will embed only this graph")

    protocol = Protocol(args.train_fraction, args.splits, args.labels_per_class)
    scored = data.labels is not None and not args.no_eval
    if not scored and (protocol != Protocol() or args.split_file) and not args.no_eval:
        raise InputError("the flags that choose splits are for scoring, which needs --labels")
    if not scored and args.runs != 1 and not (args.eval_links or args.no_eval):
        raise InputError("--runs pools scores, which need --labels or --eval-links")
    if args.split_file:
        if protocol != Protocol():
            raise InputError("--split-file leaves no room for --splits")
        notes: list[str] = []
        splits = read_splits(args.split_file, data, cli.header(args), notes)
        data = dataclasses.replace(data, splits=splits, notes=data.notes + notes)
        print(*(f"  {note}" for note in notes), sep="\n")
    own_labels = data.labels is not None and (args.edges or args.graph) is not None
    return Experiment(
        data,
        estimator,
        protocol if scored else None,
        args.runs,
        args.checkpoint_seconds,
        args.format,
        args.eval_links,
        Extras(predictions=own_labels, splits=args.write_splits, report=args.report),
        ranks,
    )


def lead(experiment: Experiment, args: argparse.Namespace) -> None:
    out = args.out or new_folder_under_runs(experiment.data.name)
    print(f"output: {out}", flush=True)
    try:
        metrics = experiment.run(out, args.resume, args.overwrite, cli.input_files(args))
    except Interrupted as stop:
        stop.flags = f" with --out {out} --resume"
        raise
    print(f"trained {metrics['epochs']} epochs in {metrics['train_seconds']:.1f} s")
    for summary in summaries(metrics):
        print(f"\n{summary}")
    written = [name for name in (PREDICTIONS, SPLITS, REPORT) if name in metrics.get("sha256", ())]
    print(f"\nThe {', '.join(['embeddings', 'the model', *written])} and metrics.json are in {out}")


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    return cli.run_command(lambda: train(args))


if __name__ == "__main__":
    sys.exit(main())
