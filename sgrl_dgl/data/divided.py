"""Inputs that rank 0 has read whole, divided among the ranks."""

import dataclasses

import numpy as np

from sgrl_dgl.data.convert import Inputs
from sgrl_dgl.shares import Ranks, Share, Spread


def divided(inputs: Inputs, ranks: Ranks) -> Inputs:
    """What is divided already stays so. Tables as they were read, and times, stay behind."""
    a, provenance = inputs.matrix, inputs.provenance
    share = a.share if isinstance(a, Spread) else Share.balanced(ranks, np.diff(a.indptr))
    arrays = {
        name: share.scattered(getattr(inputs, name)) for name in ("matrix", "features", "flow")
    }
    provenance = provenance and dataclasses.replace(provenance, parts=[])
    return dataclasses.replace(inputs, **arrays, provenance=provenance, timeline=None)
