"""K-medoids on cosine distance, with no matrix of all distances."""

import numpy as np

_ROUNDS = 300


def k_medoids(keys: np.ndarray, count: int) -> np.ndarray:
    """The rows of `count` medoids, started from the most central rows.

    Keys have unit length, so one's summed cosine with a cluster is its product with their sum.
    """
    keys = keys.astype(float)
    medoids = np.argsort(-(keys @ keys.sum(axis=0)), kind="stable")[:count]
    cluster, cosine = _nearest(keys, keys[medoids])
    for _ in range(_ROUNDS):
        sums = np.column_stack([np.bincount(cluster, column, count) for column in keys.T])
        centrality = np.einsum("ij,ij->i", keys, sums[cluster])
        order = np.lexsort([-centrality, cluster])
        filled, first = np.unique(cluster[order], return_index=True)
        best = order[first]
        # The margin keeps a medoid in place on a tie, as in every cluster of two.
        better = centrality[best] > np.einsum("ij,ij->i", keys[medoids], sums)[filled] + 1e-5
        moved = filled[better]
        if not len(moved):
            break
        medoids[moved] = best[better]
        orphans = np.isin(cluster, moved)  # any other key can leave only for a medoid that moved
        rival, rival_cosine = _nearest(keys, keys[medoids[moved]])
        leaves = rival_cosine > cosine
        cluster[leaves], cosine[leaves] = moved[rival[leaves]], rival_cosine[leaves]
        cluster[orphans], cosine[orphans] = _nearest(keys[orphans], keys[medoids])
    return np.sort(medoids)


def _nearest(keys: np.ndarray, medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts = np.array_split(keys, 1 + len(keys) * len(medoids) // 2**17)
    nearest = np.concatenate([(part @ medoids.T).argmax(axis=1) for part in parts])
    return nearest, np.einsum("ij,ij->i", keys, medoids[nearest])
