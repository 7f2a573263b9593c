"""A generated graph with planted topics, for trying things out without a download."""

import numpy as np
import scipy.sparse as sp

from sgrl_dgl import graphs
from sgrl_dgl.data.graph_data import GraphData

NODES = 2000
TOPICS = 8
WORDS = 2000
LINKS_PER_NODE = 4
SHARE_OF_LINKS_ON_TOPIC = 0.5
WORDS_PER_NODE = 30
SHARE_OF_WORDS_ON_TOPIC = 0.2


def make_demo() -> GraphData:
    """Return a graph in which some of a node's links and words follow its topic, the label."""
    rng = np.random.RandomState(0)  # Unlike Generator's, this stream is the same in every NumPy.
    topics = np.arange(NODES) % TOPICS

    def draw_pairs(per_node: int, num_items: int, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Return pairs of a node and an item, of which `share` are on topic and the rest noise.

        An item is a node or a word, and item i belongs to topic i mod TOPICS.
        """
        nodes = np.repeat(np.arange(NODES), per_node)
        random_items = rng.randint(num_items, size=len(nodes))
        topic_items = random_items - random_items % TOPICS + topics[nodes]
        is_on_topic = rng.random_sample(len(nodes)) < share
        return nodes, np.where(is_on_topic, topic_items, random_items)

    links = draw_pairs(LINKS_PER_NODE, NODES, SHARE_OF_LINKS_ON_TOPIC)
    nodes, words = draw_pairs(WORDS_PER_NODE, WORDS, SHARE_OF_WORDS_ON_TOPIC)
    x = sp.csr_array((np.ones(len(words), np.float32), (nodes, words)), shape=(NODES, WORDS))
    return GraphData.from_arrays(
        "demo (synthetic)", graphs.undirected_adjacency(NODES, *links), x, topics
    )
