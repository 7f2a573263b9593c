"""Divides the embedding's columns among the views."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from sgrl_dgl.errors import InputError
from sgrl_dgl.features import views
from sgrl_dgl.features.views.base import ColumnBlock, GraphView, View
from sgrl_dgl.messages import arg


def all_blocks() -> list[ColumnBlock]:
    """Return the blocks of every view, in the order of their columns."""
    return [block for view in views.VIEWS for block in view.BLOCKS]


def lay_out_views(
    hidden_dim: int,
    shares: Sequence[float],
    weights: Sequence[float],
    without: Collection[str],
    has_features: bool,
) -> list[View]:
    """Return every view, unfitted, with its blocks' widths and weights. A width may be 0.

    `shares` and `weights` follow `all_blocks`. A block past their end gets no columns.
    """
    owners = [view for view in views.VIEWS for _ in view.BLOCKS]
    padding = [0.0] * (len(owners) - len(shares))
    block_shares = np.array([*shares, *padding], float)
    block_shares[[view.name in without for view in owners]] = 0

    if has_features and not block_shares.any():
        raise InputError(f"{arg('without')} leaves out every view")
    is_graph_block = [issubclass(view, GraphView) for view in owners]
    if not has_features and not block_shares[is_graph_block].any():
        # The encoders read these views in place of features.
        names = " and ".join(view.name for view in views.VIEWS if issubclass(view, GraphView))
        raise InputError(f"{arg('without')} leaves out {names}, and there are no features")

    block_widths = iter(_block_widths(hidden_dim, block_shares))
    block_weights = iter([*weights, *padding])
    laid_out = []
    for view in views.VIEWS:
        view_widths = list(itertools.islice(block_widths, len(view.BLOCKS)))
        view_weights = list(itertools.islice(block_weights, len(view.BLOCKS)))
        laid_out.append(view(view_widths, view_weights))
    return laid_out


def _block_widths(hidden_dim: int, shares: np.ndarray) -> list[int]:
    """Divide the columns by the shares, within each block's limits."""
    blocks = all_blocks()
    shares = shares.copy()
    # In a narrow embedding, the blocks with the smallest shares make way for the others.
    for i in np.argsort(shares, kind="stable"):
        is_too_narrow = hidden_dim * shares[i] < blocks[i].min_width * shares.sum()
        if is_too_narrow and np.count_nonzero(shares) > 1:
            shares[i] = 0

    widths = (hidden_dim * shares / shares.sum()).astype(int)
    for i, block in enumerate(blocks):
        if block.max_width is not None:
            widths[i] = min(widths[i], block.max_width)
    widths[shares.argmax()] += hidden_dim - widths.sum()  # The largest takes what is left.
    return widths.tolist()
