"""Runs a command, and then writes this rank's figures: `one_rank FOLDER COMMAND FLAGS…`."""

import importlib
import json
import os
import sys
import time
from pathlib import Path

from sgrl_dgl.shares import ALONE

import sgrl_dgl.runs.training  # noqa: F401
from sgrl_dgl import memory
from sgrl_dgl.runs import parts
from sgrl_dgl.training import distributed


def main(folder, command, *flags):
    made, group, write, figures = [ALONE], distributed.Group, parts.write_vectors, {}

    def timed(*args, **more):
        start = time.perf_counter()
        written = write(*args, **more)
        figures["vectors"] = time.perf_counter() - start
        return written

    parts.write_vectors = timed
    distributed.Group = lambda flags: made.append(group(flags)) or made[-1]
    imports = memory.process_bytes("VmRSS")
    status = importlib.import_module(f"sgrl_dgl.{command}").main(list(flags))
    figures |= {"peak": memory.process_bytes() - imports, "sent": made[-1].sent_bytes}
    Path(folder, f"rank{os.environ.get('RANK', 0)}.json").write_text(json.dumps(figures))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
