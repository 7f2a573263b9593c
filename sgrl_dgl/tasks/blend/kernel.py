"""The member that is not linear in the embeddings: ridge regression with an RBF kernel."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from sgrl_dgl.matrices import row_slices, sample_indices
from sgrl_dgl.storage import State
from sgrl_dgl.tasks.blend.folds import Folds
from sgrl_dgl.tasks.blend.ridge import fit_ridges
from sgrl_dgl.tasks.probe import l2_normalise

GAMMA = 1.5  # The kernel is exp(GAMMA (cosine - 1)).
PENALTIES = 1.0, 0.3, 0.1, 0.03
JITTER = 1e-3  # Keeps the landmarks' kernel matrix invertible where some are equal.
# Each node is compared with each landmark, so a larger graph gets fewer.
MAX_COMPARISONS = 2**27
MIN_LANDMARKS = 128
MAX_LANDMARKS = 1024


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """Weighs a node's similarity to some labelled nodes, its landmarks (Nyström's method)."""

    centre: np.ndarray  # [d]: the mean embedding, from which cosines are measured.
    landmarks: np.ndarray  # [m, d], centred and of length 1.
    weights: np.ndarray  # [m, C]
    intercept: np.ndarray  # [C]

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """Return [rows, C] for L2-normalised embeddings: the targets, less their mean."""
        return _similarities(rows, self.centre, self.landmarks) @ self.weights + self.intercept

    def state_dict(self) -> State:
        return {
            "centre": self.centre,
            "landmarks": self.landmarks,
            "weights": self.weights,
            "intercept": self.intercept,
        }

    @classmethod
    def from_state_dict(cls, state: State) -> "KernelRidge":
        return cls(state["centre"], state["landmarks"], state["weights"], state["intercept"])


def fit_kernel_ridges(
    rows: np.ndarray, targets: np.ndarray, folds: Folds, centre: np.ndarray, num_nodes: int
) -> list[KernelRidge]:
    """Return a model for each fold, and one on all `rows`, for a graph of `num_nodes`."""
    count = int(np.clip(MAX_COMPARISONS // num_nodes, MIN_LANDMARKS, MAX_LANDMARKS))
    landmarks = l2_normalise(rows[sample_indices(len(rows), count)] - centre)

    # In these coordinates, the plain penalty on the weights is the kernel's own norm.
    among_landmarks = np.exp(GAMMA * (landmarks @ landmarks.T - 1), dtype=np.float64)
    np.fill_diagonal(among_landmarks, 1 + JITTER)
    identity = np.eye(len(landmarks))
    factor = scipy.linalg.cholesky(among_landmarks)
    whitening = scipy.linalg.solve_triangular(factor, identity).astype(np.float32)
    x = np.vstack([_similarities(rows[s], centre, landmarks) @ whitening for s in row_slices(rows)])

    models = []
    ridges = fit_ridges(x, targets, folds, PENALTIES)
    for ridge, is_seen in zip(ridges, folds.train_masks, strict=True):
        intercept = ridge.intercept - targets[is_seen].mean(axis=0)
        models.append(KernelRidge(centre, landmarks, whitening @ ridge.weights, intercept))
    return models


def _similarities(rows: np.ndarray, centre: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    cosines = l2_normalise(rows - centre) @ landmarks.T
    cosines -= 1
    cosines *= GAMMA
    return np.exp(cosines, out=cosines)
