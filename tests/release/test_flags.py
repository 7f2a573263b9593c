"""The commands' flags, their defaults as they take effect, and the exit statuses."""

import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from tests.release.common import (
    EDGES,
    LABELLED,
    LABELS,
    NODES,
    RUNS,
    TINY,
    UNLABELLED,
    assert_holds,
    command,
    edge_index,
    feature_matrix,
    files_in,
    read_csv,
    read_json,
    read_safetensors,
    run,
    status,
)

DATASETS = ["demo", "photo", "computers", "cs", "physics", "cora", "citeseer", "wikics"]

# A flag with each list of values that it takes. These are only parsed.
INPUTS = [*(f"--dataset {name}" for name in DATASETS), "--edges a", "--graph a"]
SHARED = """--features a, --labels a, --ids a, --data-dir a, --source-column a, --target-column -1,
    --weight-column none, --id-column 1, --label-column a, --label-id-column a, --header yes,
    --header no, --device auto, --device cpu, --device cuda, --device cuda:1, --format npy,
    --format csv, --format parquet, --out a, --overwrite, --batch-size 8"""
FLAGS = {
    "train": f"""{SHARED}, --method sgrl, --method dgi, --method grace, --method bgrl,
        --recipe auto, --recipe paper, --recipe fast, --epochs 1, --hidden-dim 1, --hops 0,
        --online-lr 1e-3, --target-lr 1e-3, --momentum 0.5, --encoder gcn, --encoder sage,
        --layers 1, --seed 1, --without tcm, --without ema rsm, --without batch-norm,
        --drop-edges 0.1, --drop-edges 0.1 0.2, --drop-features 0.1, --drop-features 0.1 0.2,
        --temperature 0.5, --fanout 5, --fanout 5 -1, --train-fraction 0.2, --labels-per-class 1,
        --split-file a, --splits 1, --runs 1, --no-eval, --eval-links, --report, --write-splits,
        --resume, --checkpoint-seconds 0.5""",
    "embed": SHARED,
    "similar": """node, --top 1, --suggest-links, --out a, --overwrite, --names a, --name-column a,
        --id-column a, --header yes, --header no""",
    "study": f"""--dataset demo, --dataset {" ".join(DATASETS)}, --data-dir a, --runs 1, --splits 1,
        --epochs 1, --hidden-dim 1, --device cpu, --out a, --overwrite""",
}
REQUIRED = {
    "train": [],
    "embed": ["--model", "a", "--out", "a", "--edges", "a"],
    "similar": ["run"],
    "study": ["hops"],
}

TRAIN = ["train", *TINY, *LABELLED, "--out", "out"]
EMBED = ["embed", "--model", RUNS / "train", "--out", "out"]
REFUSED = {
    "method": [*TRAIN, "--method", "unknown"],
    "recipe": [*TRAIN, "--recipe", "unknown"],
    "encoder": [*TRAIN, "--encoder", "unknown"],
    "without": [*TRAIN, "--without", "unknown"],
    "format": [*TRAIN, "--format", "unknown"],
    "header": [*TRAIN, "--header", "unknown"],
    "device": [*TRAIN, "--device", "unknown"],
    "flag": [*TRAIN, "--unknown"],
    "number": [*TRAIN, "--epochs", "1.5"],
    "ignored setting": [*TRAIN, "--temperature", "0.5"],
    "two inputs": [*TRAIN, "--dataset", "demo"],
    "two protocols": [*TRAIN, "--train-fraction", "0.2", "--labels-per-class", "2"],
    "resume and overwrite": [*TRAIN, "--resume", "--overwrite"],
    "resume nowhere": ["train", *TINY, *LABELLED, "--resume"],
    "missing file": ["train", *TINY, "--edges", "missing.csv"],
    "unwritable out": [*TRAIN, "--out", EDGES / "out"],
    "no input": EMBED,
    "no model": ["embed", *LABELLED, "--out", "out"],
    "no out": ["embed", *LABELLED, "--model", RUNS / "train"],
    "missing model": [*EMBED, *LABELLED, "--model", "missing"],
    "no run": ["similar"],
    "missing run": ["similar", "missing"],
    "missing node": ["similar", RUNS / "train", "unknown"],
    "study": ["study", "unknown", "--dataset", "demo"],
}


def few_labels():
    """So few leave the probe little to cross-validate, which is what takes time."""
    Path("few.csv").write_text("id,label\nn00,a\nn01,b\nn03,a\nn04,b\n")
    return [*UNLABELLED, "--labels", "few.csv"]


def trained(*flags, out="out"):
    run("train", *flags, "--out", out)
    return read_json(Path(out, "metrics.json"))


@pytest.mark.parametrize("name", FLAGS)
def test_every_flag_is_parsed(name):
    for use in FLAGS[name].split(","):
        command(name).make_parser().parse_args([*REQUIRED[name], *use.split()])


@pytest.mark.parametrize("use", INPUTS)
def test_every_input_is_parsed(use):
    command("train").make_parser().parse_args(use.split())
    command("embed").make_parser().parse_args(["--model", "a", "--out", "a", *use.split()])


@pytest.mark.parametrize("name", FLAGS)
def test_help_lists_every_flag(name, capsys):
    run(name, "--help")
    words = set(capsys.readouterr().out.replace(",", " ").split())
    assert {word for word in FLAGS[name].replace(",", " ").split() if word[:2] == "--"} <= words
    assert name == "similar" or set(DATASETS) <= words


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_gives_status_2(case):
    assert status(*REFUSED[case]) == 2


def test_a_loss_that_is_not_finite_gives_status_1():
    assert status(*TRAIN, "--online-lr", 1e30, "--target-lr", 1e30, "--epochs", 20) == 1


@pytest.mark.parametrize(("number", "expected"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_gives_its_status_and_leaves_a_checkpoint(tmp_path, number, expected):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread receives signals")
    folder, ended = tmp_path / "out" / "checkpoint", threading.Event()

    def checkpoints():
        return list(folder.glob("[!.]*.safetensors"))

    def stop_once_it_trains():
        while not ended.wait(0.01):
            if checkpoints():
                return signal.raise_signal(number)

    usual = signal.signal(number, lambda *_: pytest.fail("the command ignores this signal"))
    stopper = threading.Thread(target=stop_once_it_trains)
    stopper.start()
    try:
        assert status(*TRAIN, "--epochs", 5000, "--checkpoint-seconds", 0) == expected
    finally:
        ended.set()
        stopper.join()
        signal.signal(number, usual)

    assert "metrics.json" not in files_in(tmp_path / "out")
    assert "run.json" in files_in(folder)
    metadata, record, arrays = read_safetensors(checkpoints()[0])
    assert {"sgrl_dgl", "sha256"} <= metadata.keys()
    assert_holds(record, {"format_version": 1, "kind": "checkpoint"})
    assert {"history", "steps", "seconds"} <= record.keys()
    assert {"weights", "adam"} <= {name.partition(".")[0] for name in arrays}


@pytest.mark.usefixtures("short_probe")
def test_the_defaults_of_train(tmp_path):
    run("train", *few_labels(), "--hidden-dim", 4, "--epochs", 1)
    (out,) = (tmp_path / "runs").iterdir()
    metrics = read_json(out / "metrics.json")
    assert_holds(metrics, {"runs": 1, "format": "npy", "link_protocol": None})
    assert_holds(
        metrics["protocol"], {"train_fraction": 0.1, "labels_per_class": None, "splits": 10}
    )
    frozen = {"method": "sgrl", "encoder": "gcn", "seed": 0, "without": [], "batch_size": None}
    assert_holds(metrics["settings"], frozen)
    auto = trained(*UNLABELLED, "--hidden-dim", 4, "--epochs", 1, "--recipe", "auto")
    assert metrics["settings"] == auto["settings"]
    assert not files_in(out) & {"report.html", "splits.csv", "embeddings.csv", "embeddings.parquet"}


def test_the_default_input_is_the_demo():
    metrics = trained(*TINY, "--no-eval")
    assert metrics["dataset"].startswith("demo")
    assert metrics["protocol"] is None


def test_the_default_time_between_checkpoints():
    parse = command("train").make_parser().parse_args
    assert parse([]) == parse(["--checkpoint-seconds", "60"])


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (
            "--hops 2 --online-lr 0.02 --target-lr 0.03 --momentum 0.5 --seed 7 --device cpu",
            {"hops": 2, "online_lr": 0.02, "target_lr": 0.03, "momentum": 0.5, "seed": 7},
        ),
        ("--encoder sage --layers 2", {"encoder": "sage", "layers": 2, "hidden_dim": 4}),
        ("--recipe fast", {"recipe": "fast", "epochs": 2}),
        (
            "--without tcm ema --without rsm",
            {"without": ["ema", "rsm", "tcm"], "hops": 0, "momentum": 1, "target_lr": 0},
        ),
        ("--method dgi", {"method": "dgi"}),
        (
            "--method grace --drop-edges 0.2 --drop-features 0.1 0.3 --temperature 0.5",
            {"drop_edges": [0.2, 0.2], "drop_features": [0.1, 0.3], "temperature": 0.5},
        ),
        ("--method bgrl --without batch-norm", {"method": "bgrl", "without": ["batch-norm"]}),
        ("--batch-size 16", {"batch_size": 16, "fanout": [10, 10]}),
        ("--batch-size 16 --fanout 3 -1", {"fanout": [3, -1]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_flag_sets_its_setting(flags, settings):
    assert_holds(trained(*TINY, *UNLABELLED, *flags.split())["settings"], settings)


def test_written_splits_are_read_back():
    first = trained(*TINY, *few_labels(), "--labels-per-class", 1, "--splits", 1, "--write-splits")
    assert_holds(first["protocol"], {"labels_per_class": 1, "splits": 1})
    second = trained(*TINY, *few_labels(), "--split-file", "out/splits.csv", out="again")
    assert "splits" in second["inputs"]
    assert second["scores"]["trained"]["accuracy"] == first["scores"]["trained"]["accuracy"]


def test_the_column_flags_choose_columns(tmp_path):
    def rewritten(source, header, row):
        lines = [header, *(row.format(*cells) for cells in read_csv(source)[1:])]
        (tmp_path / source.name).write_text("\n".join(lines))
        return source.name

    flags = ["--edges", rewritten(EDGES, "weight,p,q", "5,{},{}"), "--header", "yes"]
    flags += ["--source-column", "p", "--target-column", -1, "--weight-column", "none"]
    flags += ["--features", rewritten(NODES, "w0,w1,w2,w3,w4,w5,k", "{1},{2},{3},{4},{5},{6},{0}")]
    flags += ["--labels", rewritten(LABELS, "r,s,t", "x,{1},{0}")]
    flags += ["--id-column", "k", "--label-column", 2, "--label-id-column", "t"]
    found = trained(*TINY, *flags, "--splits", 1, "--labels-per-class", 1)["inputs"]
    assert_holds(found, read_json(RUNS / "train" / "metrics.json")["inputs"])


def test_a_bare_matrix_takes_its_ids_from_a_file():
    np.save("features.npy", feature_matrix())
    ids = RUNS / "train" / "node_ids.json"
    trained(*TINY, "--edges", EDGES, "--features", "features.npy", "--ids", ids)
    assert read_json(Path("out/node_ids.json")) == read_json(ids)


def test_a_whole_graph_in_npz():
    matrix = sp.csr_array((np.ones(108), tuple(edge_index())), (48, 48))
    parts = {
        f"{name}_{part}": getattr(array, part)
        for name, array in {"adj": matrix, "attr": sp.csr_array(feature_matrix())}.items()
        for part in ("data", "indices", "indptr", "shape")
    }
    np.savez("whole.npz", labels=np.arange(48) % 3, **parts)
    trained(*TINY, "--graph", "whole.npz", "--no-eval")
    assert np.load("out/embeddings.npy").shape == (48, 4)


def test_results_are_replaced_only_on_request():
    train = ["train", *TINY, *UNLABELLED, "--out", "trained"]
    for flags in train, [*EMBED, *UNLABELLED], ["similar", RUNS / "train", "--out", "table.csv"]:
        assert [status(*flags), status(*flags), status(*flags, "--overwrite")] == [0, 2, 0]


def test_resume_starts_an_empty_folder_and_refuses_other_settings():
    train = ["train", *TINY, *UNLABELLED, "--out", "out", "--resume"]
    assert [status(*train), status(*train), status(*train, "--seed", 1)] == [0, 0, 2]
