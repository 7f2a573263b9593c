"""Trains SGRL on a graph, scores the embeddings and writes them to a folder."""

import argparse
import dataclasses
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from sgrl_dgl import cli, methods
from sgrl_dgl.errors import InputError, Interrupted
from sgrl_dgl.messages import collect_notes
from sgrl_dgl.runs import CHECKPOINT_SECONDS, CLUSTERS, PREDICTIONS, REPORT, SPLITS

if TYPE_CHECKING:
    from sgrl_dgl.data import GraphData
    from sgrl_dgl.runs.training import TrainingRun
    from sgrl_dgl.shares import Ranks


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser_of("train", __doc__)
    cli.add_input_flags(parser)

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
    narrow = "bfloat16 is for the paper recipe, and tf32 for a GPU (default: float32)"
    add("--precision", choices=methods.PRECISIONS, default="float32", help=narrow)
    cli.add_device_flag(parser)

    add = parser.add_argument_group("ablations and baselines").add_argument
    parts = (
        "leave out sgrl's tcm, ema or rsm; the fast recipe's neighbourhood, own, position or role; "
        "or bgrl's batch-norm"
    )
    add("--without", nargs="+", action="extend", metavar="PART", help=parts)
    for flag in "--drop-edges", "--drop-features":
        add(flag, type=float, nargs="+", metavar="P", help="in each view of grace and bgrl")
    add("--temperature", type=float, metavar="T", help="of grace's InfoNCE")

    add = parser.add_argument_group("large graphs", "See docs/scaling.md.").add_argument
    epoch = "an epoch is then a pass over all nodes, or one step in the fast recipe"
    add("--batch-size", type=int, metavar="B", help=f"nodes a step; {epoch}")
    drawn = "neighbours drawn a hop; -1 for all (default: 10)"
    add("--fanout", type=int, nargs="+", metavar="F", help=drawn)

    group = parser.add_argument_group("scoring")
    add = group.add_mutually_exclusive_group().add_argument
    add("--train-fraction", type=float, metavar="F", help="the probe's share of labels (0.1)")
    add("--labels-per-class", type=int, metavar="N", help="or its number for each class")
    add("--split-file", type=Path, metavar="FILE", help="or a table of ids and their parts")
    add = group.add_argument
    add("--splits", type=int, metavar="N", help="random splits for each run (default: 10)")
    add("--runs", type=int, default=1, metavar="R", help="pool the scores of R seeds (default: 1)")
    add("--no-eval", action="store_true", help="don't score labels")
    add("--eval-links", action="store_true", help="hold some edges out, and score on them")

    group = parser.add_argument_group("output")
    add = group.add_argument
    add("--out", type=Path, metavar="DIR", help="default: a new folder under runs/")
    cli.add_format_flag(group)
    add("--clusters", metavar="K|auto", help="write each node's community to clusters.csv")
    add("--report", action="store_true", help="write report.html; needs matplotlib")
    add("--write-splits", action="store_true", help="write splits.csv, for --split-file")
    every = f"default: {CHECKPOINT_SECONDS}"
    add("--checkpoint-seconds", type=float, default=CHECKPOINT_SECONDS, metavar="T", help=every)
    add = group.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="go on from the checkpoint in --out")
    add("--overwrite", action="store_true", help="replace the run in --out")
    return parser


def train(args: argparse.Namespace) -> None:
    if args.resume and args.out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    if not args.checkpoint_seconds >= 0:
        raise InputError(f"--checkpoint-seconds must be 0 or more, got {args.checkpoint_seconds}")
    cli.on_ranks(lead, args)


def read(args: argparse.Namespace, ranks: "Ranks") -> "GraphData":
    """A run that goes on reads its input as it did at first."""
    from sgrl_dgl import compat
    from sgrl_dgl.features import column_types
    from sgrl_dgl.runs.folder import Start
    from sgrl_dgl.training.budget import BATCH_SIZE

    start = Start.of(args.out) if args.resume else Start()
    if ranks.count > 1 and start.is_whole:
        raise InputError(f"{args.out} was begun without batches, so only one process can resume it")
    args.batch_size = start.batch_size if args.batch_size is None else args.batch_size
    if ranks.count > 1 and args.batch_size is None:
        args.batch_size = BATCH_SIZE
        print(f"{ranks.count} ranks share batches of {args.batch_size:,} nodes (--batch-size)")
    rule = compat.as_in_format_1 if start.is_format_1 else column_types.fit_encoder
    whole = "the run began so" if start.is_format_1 or start.in_batches_by_itself else ""
    mmap = args.batch_size is not None and not start.in_batches_by_itself
    return cli.load_input(args, mmap, rule, ranks, "links are scored" if args.eval_links else whole)


def make_run(args: argparse.Namespace, ranks: "Ranks") -> "TrainingRun":
    from sgrl_dgl.data import Split
    from sgrl_dgl.data.targets import is_known
    from sgrl_dgl.evaluation.splits import SplitProtocol
    from sgrl_dgl.io.node_files import read_splits
    from sgrl_dgl.runs.training import TrainingRun
    from sgrl_dgl.training.settings import Settings

    start, data = time.perf_counter(), read(args, ranks)
    protocol = SplitProtocol(args.train_fraction, args.splits, args.labels_per_class)
    scored = data.labels is not None and not args.no_eval
    if not scored and (protocol != SplitProtocol() or args.split_file) and not args.no_eval:
        raise InputError("the flags that choose splits are for scoring, which needs --labels")
    if not scored and args.runs != 1 and not (args.eval_links or args.no_eval):
        raise InputError("--runs pools scores, which need --labels or --eval-links")
    if args.split_file:
        if protocol != SplitProtocol():
            raise InputError("--split-file leaves no room for --splits")
        with collect_notes() as notes:
            text = cli.header(args), args.encoding
            labelled = None if data.labels is None else is_known(data.labels)
            found = read_splits(args.split_file, data.node_ids, labelled, *text)
        splits = [Split(*parts) for parts in found]
        data = dataclasses.replace(data, splits=splits, notes=data.notes + notes)
        cli.print_notes(notes)
    own_labels = data.labels is not None and (args.edges or args.graph) is not None
    extras = {PREDICTIONS: own_labels, CLUSTERS: args.clusters is not None}
    extras |= {SPLITS: args.write_splits, REPORT: args.report}
    chosen = {name: value for name, value in vars(args).items() if name in Settings.__annotations__}
    wanted = tuple(name for name, is_wanted in extras.items() if is_wanted)
    return TrainingRun(
        data, chosen, protocol if scored else None, args.runs, args.format, args.eval_links, wanted,
        args.checkpoint_seconds, args.device, ranks, time.perf_counter() - start, args.clusters,
    )  # fmt: skip


def lead(args: argparse.Namespace, ranks: "Ranks") -> None:
    from sgrl_dgl.runs.folder import RunFolder, new_folder_under_runs
    from sgrl_dgl.runs.report.summary import summaries

    run = make_run(args, ranks)
    out = args.out or new_folder_under_runs(run.data.name)
    print(f"output: {out}", flush=True)
    try:
        metrics = run.lead(RunFolder(out, cli.input_files(args)), args.resume, args.overwrite)
    except Interrupted as stop:
        stop.flags = f" with --out {out} --resume"
        raise
    print(f"trained {metrics['epochs']} epochs in {metrics['train_seconds']:.1f} s")
    for summary in summaries(metrics):
        print(f"\n{summary}")
    extras = PREDICTIONS, CLUSTERS, SPLITS, REPORT
    written = [name for name in extras if name in metrics.get("sha256", ())]
    print(f"\nThe {', '.join(['embeddings', 'the model', *written])} and metrics.json are in {out}")


def main(argv: list[str] | None = None) -> int:
    return cli.run_command(train, make_parser().parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
