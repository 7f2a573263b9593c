"""The studies' result files, read and written.

Measuring every study would take minutes, so most lines are given, in the release's form.
"""

import json
import shutil

import pytest

from tests.release.common import RUNS, assert_holds, files_in, read_json, run, status

pytest.importorskip("matplotlib")

FLAGS = ["--dataset", "demo", "--epochs", 2, "--hidden-dim", 1]
LINE = read_json(RUNS / "study" / "hops.json")["results"][0]
SPREAD = {key: LINE[key] for key in ("centre_distance", "uniformity", "effective_rank")}
MAP = {"points": [[0, 0], [1, 1]], "groups": [0, 1]}
STUDIES = {
    "hops": (20, ["k = 0", "k = 1", "k = 3", "k = 5", "k = 7"], {}),
    "ablation": (
        20,
        [
            "SGRL",
            *(f"without {part}" for part in ("TCM", "EMA", "RSM", "RSM and TCM")),
            "untrained encoder",
        ],
        {},
    ),
    "table": (
        20,
        ["raw features", "untrained encoder", "fast", "paper"],
        {"accuracy_10": [0.1] * 5, "nmi": [0.1], "homogeneity": [0.1]},
    ),
    "scattering": (
        1,
        ["SGRL", "DGI", "GRACE", "BGRL", "BGRL without batch norm"],
        {
            "untrained": [0.1] * 5,
            "curve": [{"epoch": 0, **SPREAD, "negative_term": 1, "bound": 1}],
            "map": MAP,
            "corrupted_map": MAP,
        },
    ),
}


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.usefixtures("small_demo")
def test_a_study_with_its_default_runs_keeps_its_lines(tmp_path, name):
    runs, variants, measured = STUDIES[name]
    lines = [
        {**LINE, **measured, "accuracy_20": [0.1] * 5, "variant": variant, "seed": seed}
        for seed in range(runs)
        for variant in variants
    ]
    # The last seed must be measured, and none after it. Scattering's only seed needs slow maps.
    given = lines if name == "scattering" else lines[:-1]
    options = {"epochs": 2, "hidden_dim": 1, "splits": 5}
    out = tmp_path / "runs" / "studies"
    out.mkdir(parents=True)
    path = out / f"{name}.json"
    path.write_text(json.dumps({"format_version": 1, "options": options, "results": given}))

    run("study", name, *FLAGS)

    assert {f"{name}.json", f"{name}.md", f"{name}.png"} <= files_in(out)
    stored = read_json(path)
    assert stored["format_version"] == 1
    assert_holds(stored["options"], options)
    found = {(line["variant"], line["seed"]): line for line in stored["results"]}
    assert {seed for _, seed in found} == set(range(runs))
    for line in given:
        assert_holds(found[line["variant"], line["seed"]], line)
    last = found[variants[-1], runs - 1]
    assert {"dataset", "backend", "settings", "accuracy_20", *measured} <= last.keys()
    assert len(last["accuracy_20"]) == 5


def test_a_study_refuses_other_options():
    shutil.copytree(RUNS / "study", "study")
    assert status("study", "hops", *FLAGS, "--runs", 1, "--splits", 2, "--out", "study") == 2
