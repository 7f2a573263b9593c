"""All that knows of ranks: the processes that `torchrun` starts for one job.

Every rank runs the same program. Each owns a range of the nodes, and holds only their rows of the
graph, the features and the embeddings. Ranks meet in ordinary collectives, which all of them must
call in the same order. Only raw arrays and JSON travel between them.

A single process is a group of one, and runs the same code. The names below need no torch.
"""

from sgrl_dgl.distributed.group import SINGLE_PROCESS, Group
from sgrl_dgl.distributed.partition import Partition, ShardedArray, local

__all__ = ["SINGLE_PROCESS", "Group", "Partition", "ShardedArray", "local"]
