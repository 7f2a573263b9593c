"""Runs a command, and then writes this rank's memory and traffic: `one_rank FOLDER COMMAND …`."""

import importlib
import json
import os
import sys
from pathlib import Path

import torch._dynamo  # noqa: F401  Adam and the ops import it on first use.

import sgrl_dgl.runs.training  # noqa: F401
from sgrl_dgl import _dgl, memory
from sgrl_dgl.shares import ALONE
from sgrl_dgl.training import distributed

if __name__ == "__main__":
    _, folder, command, *flags = sys.argv
    if _dgl.installed():
        _dgl.load("the benchmark")
    made, group = [ALONE], distributed.Group
    distributed.Group = lambda flags: made.append(group(flags)) or made[-1]
    imports = memory.process_bytes("VmRSS")
    status = importlib.import_module(f"sgrl_dgl.{command}").main(flags)
    figures = {"peak": memory.process_bytes() - imports, "sent": made[-1].sent_bytes}
    Path(folder, f"rank{os.environ.get('RANK', 0)}.json").write_text(json.dumps(figures))
    sys.exit(status)
