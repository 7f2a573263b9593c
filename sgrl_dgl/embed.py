"""Embeds a graph, new nodes included, with a model that is already trained."""

import argparse
import sys
from pathlib import Path

from sgrl_dgl.commands import console, flags
from sgrl_dgl.errors import InputError


def make_parser() -> argparse.ArgumentParser:
    parser = flags.make_parser("embed", __doc__)
    add = parser.add_argument
    add("--model", type=Path, required=True, metavar="DIR", help="a training run's --out")
    add("--out", type=Path, required=True, metavar="DIR", help="where the embeddings go")
    add("--overwrite", action="store_true", help="replace the embeddings in --out")
    add("--batch-size", type=int, metavar="B", help="go layer by layer (default: as in training)")
    flags.add_device_flag(parser)
    flags.add_format_flag(parser)
    flags.add_positive_flag(parser)
    flags.add_input_flags(parser, required=True)
    return parser


def embed(own_args: argparse.Namespace) -> None:
    """Load the model, read the graph, and write its embeddings."""
    if own_args.positive is not None and not own_args.labels:
        raise InputError("--positive is for fitting a classifier, which needs --labels")

    from sgrl_dgl import pipeline
    from sgrl_dgl.commands import dry_run
    from sgrl_dgl.commands.job import start_job
    from sgrl_dgl.devices import choose_device
    from sgrl_dgl.model_files import load_model
    from sgrl_dgl.runs.embedding import embed_into
    from sgrl_dgl.runs.folder import RunFolder
    from sgrl_dgl.runs.report.summary import prediction_summary

    with start_job(own_args) as job:
        args = job.args
        model = load_model(args.model, choose_device(args.device), group=job.group)
        batch_size = model.settings.batch_size if args.batch_size is None else args.batch_size
        if args.task is None and args.labels and model.classifier is not None:
            args.task = model.classifier.task
        data = job.read_input(in_batches=batch_size is not None, model=model)
        if args.dry_run:
            graph = pipeline.plan_embedding(model, data, batch_size)
            dry_run.print_expected_memory(model.settings, graph, training=False)
            return
        validation = embed_into(
            RunFolder(args.out, flags.input_files(args)),
            model,
            data,
            batch_size=batch_size,
            table_format=args.format,
            overwrite=args.overwrite,
            refit=bool(args.labels),
            positive=args.positive,
        )
        if validation is not None:
            print(f"\n{prediction_summary(validation)}\n")

        results = ["embeddings"]
        if model.classifier is not None or validation is not None:
            results.append("predictions")
        if model.communities is not None:
            results.append("clusters")
        print(f"The {' and '.join(results)} of model {model.stored_id} are in {args.out}")


def main(argv: list[str] | None = None) -> int:
    return console.run_command(embed, make_parser().parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
