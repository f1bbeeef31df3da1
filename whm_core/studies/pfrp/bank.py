"""The memory bank: typical training windows, each with its key and its future."""

from dataclasses import dataclass

import numpy as np

from whm_core.cache import Arrays, cached
from whm_core.errors import WhmError
from whm_core.studies.pfrp.encoder import fit_encoder
from whm_core.studies.pfrp.medoids import k_medoids
from whm_core.studies.pfrp.recipes import Design
from whm_core.studies.pfrp.target import BANK_HORIZON, Target, z_scores


@dataclass(frozen=True)
class Bank:
    windows: np.ndarray
    values: np.ndarray  # (entries, BANK_HORIZON): each future in its own mean and std
    keys: np.ndarray | None  # of every window of the series, since the encoder is frozen


def build_bank(target: Target, design: Design, seed: int) -> Bank:
    """One bank serves every horizon. For the first paper's retrievers it is drawn at random."""
    windows = target.windows("train", BANK_HORIZON)
    if design.bank_size > len(windows):
        raise WhmError(
            f"bank_size = {design.bank_size} is more than the {len(windows)} training windows of "
            f"{target.name}."
        )
    futures, keys = z_scores(target.futures(BANK_HORIZON)[windows]), None
    if design.retrieval in ("pattern", "learned"):
        entries = np.sort(np.random.default_rng(seed).permutation(windows)[: design.bank_size])
    else:
        encode = fit_encoder(target.pasts[windows], futures, windows, design.encoding, seed)
        keys = encode(target.pasts)
        entries = _cluster(keys[windows], design.bank_size)["medoids"]
    return Bank(entries, futures[entries], keys)


@cached
def _cluster(keys: np.ndarray, count: int) -> Arrays:
    return {"medoids": k_medoids(keys, count)}
