"""Markdown tables from the figures of one run. A part that was not run is left out."""

from statistics import geometric_mean

from benchmarks.peers import PEERS
from sgrl_dgl.studies import markdown


def select(results, kind, **wanted):
    return [r for r in results["rows"] if r["kind"] == kind and wanted.items() <= r.items()]


def cases(rows, *keys, value="seconds"):
    """{values of the keys: {side: figure}}"""
    grouped = {}
    for row in rows:
        grouped.setdefault(tuple(row[key] for key in keys), {})[row["side"]] = row[value]
    return grouped


def ratio_table(rows, keys, ours="fused"):
    """Our time, and every other side's as a multiple of it."""
    timed = {key: sides for key, sides in sorted(cases(rows, *keys).items()) if ours in sides}
    others = list(dict.fromkeys(side for sides in timed.values() for side in sides if side != ours))
    body = [
        [
            *key,
            f"{1e3 * t[ours]:.{0 if t[ours] >= 0.1 else 1}f}",
            *(f"{t[s] / t[ours]:.2f}×" if s in t else "" for s in others),
        ]
        for key, t in timed.items()
    ]
    return body and markdown.table([*keys, f"{ours}, ms", *others], body)


def gigabytes(count):
    return "not measured" if count is None else f"{count / 1e9:.2f}"


def memory_table(results):
    peaks = cases(select(results, "op", width=1024, hops=1), "graph", value="bytes")
    sides = list(dict.fromkeys(side for row in peaks.values() for side in row))
    body = [[*key, *(gigabytes(row.get(side)) for side in sides)] for key, row in peaks.items()]
    return body and markdown.table(["peak GB", *sides], body)


def floor_table(results):
    plans = {row["graph"]: f"{1e3 * row['seconds']:.0f}" for row in select(results, "plan")}
    body = []
    for copy in select(results, "bandwidth"):
        speed = copy["bytes_per_second"]
        for row in select(results, "op", width=1024, hops=1, side="fused"):
            floor = 7 * row["nodes"] * 1024 * 4 / speed  # Four matrices read, three written.
            figures = f"{speed / 1e9:.0f}", f"{1e3 * floor:.3g}", f"{row['seconds'] / floor:.1f}×"
            body.append([row["graph"], *figures, plans.get(row["graph"], "")])
    return body and markdown.table(
        ["graph", "copy, GB/s", "floor, ms", "fused / floor", "planning, ms"], body
    )


def epoch_table(results):
    body = []
    for row in select(results, "epoch"):
        cells = [row["graph"], f"{row['epoch']:.3g}", gigabytes(row["bytes"])]
        cells += [f"{row['bfloat16']:.3g}" if "bfloat16" in row else ""]
        cells += [f"{row[name]:.3g}" for name in ("torch.mm", "oneDNN")] + ["", ""]
        for pyg in select(results, "pyg_epoch", graph=row["graph"]):
            cells[-2:] = (
                f"{pyg['epoch']:.3g} ({pyg['epoch'] / row['epoch']:.1f}×)",
                gigabytes(pyg["bytes"]),
            )
        body.append(cells)
    header = [
        "graph",
        "epoch, s",
        "peak GB",
        "in bfloat16, s",
        "products by torch.mm, s",
        "by oneDNN, s",
        "PyG epoch, s",
        "PyG peak GB",
    ]
    return body and markdown.table(header, body)


def scaling_table(results):
    body = [
        [
            f"{r['nodes']:,}",
            f"{r['edges']:,}",
            f"{1e3 * r['seconds']:.0f}",
            f"{1e9 * r['seconds'] / r['edges']:.0f}",
            gigabytes(r["bytes"]),
        ]
        for r in select(results, "scaling")
    ]
    return body and markdown.table(
        ["nodes", "directed edges", "ms", "ns per edge", "peak GB"], body
    )


def aims(results):
    """(what, measured, whether it must be at least the aim, the aim) for each aim that
    was measured."""
    on_gpu = results["machine"]["backend"] == "cuda"
    op = cases(select(results, "op", width=1024, hops=1), "graph").values()
    if op and all({"fused", "torch CSR"} <= t.keys() for t in op):
        gain = geometric_mean(t["torch CSR"] / t["fused"] for t in op)
        yield "fused op, times as fast as the torch CSR reference", gain, True, 4 if on_gpu else 8
        gain = geometric_mean(min(t[p] for p in PEERS if p in t) / t["fused"] for t in op)
        yield "fused op, times as fast as the fastest peer", gain, True, 1 if on_gpu else 2.5
        gain = geometric_mean(t["fused"] / t["bfloat16"] for t in op)
        yield "bfloat16, times as fast as float32", gain, True, 1.5
    for row in select(results, "call"):
        yield "a 4×4 call over `torch.addmm` on CSR", row["ops.tcm"] / row["torch.addmm"], False, 3
    tcm = cases(select(results, "tcm"), "graph").values()
    if tcm and all(len(t) == 2 for t in tcm):
        gain = geometric_mean(t["torch.addmm"] / t["ops.tcm"] for t in tcm)
        yield "`ops.tcm`, times as fast as `torch.addmm` on CSR", gain, True, 1.5 if on_gpu else 2.5
    if on_gpu:
        return
    for row in select(results, "epoch"):
        if row["graph"].startswith("physics"):
            ratio = row["epoch"] / min(row["torch.mm"], row["oneDNN"])
            yield "physics epoch over its products by the faster library", ratio, False, 1.4
            if row["bytes"]:
                yield "physics training, peak GB", row["bytes"] / 1e9, False, 1.8
    if len(sizes := select(results, "scaling")) == 2:
        for what, key in {"time": "seconds", "memory": "bytes"}.items():
            if all(row[key] for row in sizes):
                small, large = (row[key] / row["edges"] for row in sizes)
                yield f"{what} per edge, at ten times the size", large / small, False, 1.5


def aims_table(results):
    body = [
        [
            what,
            f"{value:.2f}",
            f"{'≥' if least else '≤'} {aim}",
            "met" if (value >= aim if least else value <= aim) else "missed",
        ]
        for what, value, least, aim in aims(results)
    ]
    return body and markdown.table(["width 1024, k = 1", "measured", "aim", ""], body)


def render(results):
    parts = {
        "machine": ", ".join(f"{name} {value}" for name, value in results["machine"].items()),
        "tcm_scatter": ratio_table(select(results, "op"), ["width", "hops", "graph"]),
        "tcm": ratio_table(select(results, "tcm"), ["graph"], ours="ops.tcm"),
        "tuned allocator": ratio_table(select(results, "tuned"), ["graph"]),
        "memory": memory_table(results),
        "floor": floor_table(results),
        "epoch": epoch_table(results),
        "scaling": scaling_table(results),
        "loading": ratio_table(select(results, "load"), ["edges"], ours="load_graph"),
        "aims": aims_table(results),
    }
    return {name: text for name, text in parts.items() if text}
