"""A generated graph with planted topics, for trying things out without a download."""

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import graphs
from sgrl_dgl.data.graph_data import GraphData

NODES, TOPICS, WORDS = 2000, 8, 2000
LINKS_PER_NODE, SHARE_OF_LINKS_ON_TOPIC = 4, 0.5
WORDS_PER_NODE, SHARE_OF_WORDS_ON_TOPIC = 30, 0.2


def make_demo() -> GraphData:
    """Each node has a topic. Some of its links and words follow it, and the rest are noise."""
    rng = np.random.RandomState(0)  # Unlike Generator's, this stream is the same in every NumPy.
    topics = np.arange(NODES) % TOPICS

    def draw(per_node: int, choices: int, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a node and a choice, where choice i belongs to topic i mod TOPICS."""
        nodes = np.repeat(np.arange(NODES), per_node)
        chosen = rng.randint(choices, size=len(nodes))
        on_topic = rng.random_sample(len(nodes)) < share
        return nodes, np.where(on_topic, chosen - chosen % TOPICS + topics[nodes], chosen)

    links = draw(LINKS_PER_NODE, NODES, SHARE_OF_LINKS_ON_TOPIC)
    words = draw(WORDS_PER_NODE, WORDS, SHARE_OF_WORDS_ON_TOPIC)
    x = sp.csr_array((np.ones(len(words[0]), np.float32), words), (NODES, WORDS))
    return GraphData("demo (synthetic)", None, x, topics, links=graphs.undirected(NODES, *links))
