"""Dynamic time warping, for one of the ablations."""

import numpy as np
import torch

from whm_core.cache import Arrays, cached


@torch.inference_mode()
def dtw(asked: np.ndarray, known: np.ndarray, device: str) -> np.ndarray:
    """The least summed squared gap over all warpings, for each pair, by anti-diagonals."""
    steps = asked.shape[1]
    backwards = torch.tensor(known.T, device=device).flip(0)[:, None]
    rows = max(1, (2**20 if device == "cuda" else 2**11) // len(known))
    distances = []
    for part in torch.tensor(asked.T, device=device)[:, :, None].split(rows, dim=1):
        shape = steps + 1, part.shape[1], len(known)
        older, old = (torch.full(shape, torch.inf, device=device) for _ in range(2))
        older[0] = 0
        for diagonal in range(2 * steps - 1):
            low, high = max(0, diagonal - steps + 1), min(diagonal + 1, steps)
            shift = steps - 1 - diagonal
            cost = (part[low:high] - backwards[low + shift : high + shift]).square_()
            cost += older[low:high].minimum(old[low:high]).minimum(old[low + 1 : high + 1])
            older[low], older[low + 1 : high + 1] = torch.inf, cost
            older, old = old, older
        distances.append(old[steps].cpu())
    return torch.cat(distances).numpy()


@cached
def dtw_table(asked: np.ndarray, known: np.ndarray, device: str) -> Arrays:
    """It takes far longer than training, and serves every horizon."""
    return {"distance": dtw(asked, known, device)}
