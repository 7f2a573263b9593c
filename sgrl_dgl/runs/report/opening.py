"""The verdict that opens the report: what was asked, how good each answer is, and beside what."""

from sgrl_dgl.evaluation.score_names import LABEL_SCORES
from sgrl_dgl.evaluation.validation import verdict
from sgrl_dgl.runs.report.summary import Metrics

_PROBE_SCORES = "accuracy", "micro_f1", "mae"  # The lead of each task.
_OWN_LINK_ROWS = "suggested", "trained", "untrained"


def paragraphs(metrics: Metrics) -> list[str]:
    """Return a paragraph for each answer of the run."""
    texts = []
    record = metrics.get("predictions")
    if record:
        texts.append(" ".join([verdict.question(record), *verdict.findings(record)]))
    elif metrics["scores"]:
        texts.append(_about_probe(metrics["scores"]))
    if metrics.get("links"):
        texts.append(_about_links(metrics["links"]))
    if metrics.get("clusters"):
        texts.append(_about_communities(metrics["clusters"]))
    if not texts:
        texts.append(
            "This run made an embedding for each node, but scored nothing. To learn how good they "
            "are, train with --labels or --eval-links."
        )
    return texts


def _about_probe(scores: Metrics) -> str:
    name = next(name for name in _PROBE_SCORES if name in scores["trained"])

    def of(row: str) -> str:
        return verdict.format_score(name, scores[row][name])

    text = (
        "The task was to embed the nodes without their labels. A linear model on the embeddings "
        f"then scores {of('trained')} in {LABEL_SCORES[name].title} on held-out labels, against "
        f"{of('untrained')} on those of an untrained encoder."
    )
    if "raw_features" in scores:
        text += f" On the nodes' own features, without the graph, it scores {of('raw_features')}."
    return text


def _about_links(links: Metrics) -> str:
    rivals = {row: scores["recall"] for row, scores in links.items() if row not in _OWN_LINK_ROWS}
    best = max(rivals, key=lambda row: rivals[row])
    title = best.replace("svd_", "an SVD of rank ").replace("_", " ")
    return (
        "To test the suggested links, some edges were hidden. A node's ten best suggestions hold "
        f"{links['suggested']['recall']:.1%} of its hidden edges. The best simple rival, {title}, "
        f"finds {rivals[best]:.1%}."
    )


def _about_communities(clusters: Metrics) -> str:
    ours = clusters["trained"]
    text = (
        f"The nodes were divided into {len(ours['sizes']):,} communities. Their modularity is "
        f"{ours['modularity']:.2f}, where a random division has 0."
    )
    if "leiden" in clusters:
        control = clusters["leiden"]["modularity"]
        text += f" From the edges alone, the Leiden method reaches {control:.2f}."
    return text
