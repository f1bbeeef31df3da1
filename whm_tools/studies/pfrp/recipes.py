"""Training the paper's backbones by a recipe, with the cache, and other ways to feed its fusion."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from whm_core.cache import Arrays, cached
from whm_core.data.series import Series
from whm_core.guidance.chronos import chronos_fingerprint, chronos_quantiles
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import Task, make_task
from whm_core.retrieval.pattern import pattern_keys
from whm_core.retrieval.reranker import Learned
from whm_core.retrieval.search import Pool, top
from whm_core.studies.backbones import DLinear, PatchTST, SparseTSF, TimesNet
from whm_core.studies.pfrp.bank import (
    Bank,
    Likeness,
    best_entries,
    build_bank,
    by_cosine,
    look_up,
    training_futures,
)
from whm_core.studies.pfrp.forecaster import Forecaster, WindowBatches, learn
from whm_core.studies.pfrp.fusion import PFRP
from whm_core.studies.pfrp.recipes import Design
from whm_core.studies.pfrp.target import Target, z_scores
from whm_core.threads import one_thread
from whm_core.training import Hardware, Schedule, can_replay, fit_network, seeded, weights_of

_BACKBONES: dict[str, Callable[..., nn.Module]] = {
    "dlinear": DLinear,
    "sparsetsf": SparseTSF,
    "patchtst": PatchTST,
    "timesnet": TimesNet,
}
_CHRONOS_BLOCK = 64  # the steps that it was trained to forecast at once


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that defines one forecaster of the benchmark."""

    backbone: str
    shape: dict[str, Any]  # keywords for the backbone
    schedule: Schedule
    design: Design | None  # None: the backbone alone
    retrieval: Literal["encoder", "mse", "dtw", "pearson", "pattern", "learned"]
    reranker_epochs: int  # at most, for "learned"
    precision: str

    @property
    def random_bank(self) -> bool:
        """The first paper's retrievers are given training windows drawn at random."""
        return self.retrieval in ("pattern", "learned")


def bank_for(target: Target, horizon: int, recipe: Recipe, seed: int) -> Bank | None:
    if recipe.design is None:
        return None
    if not recipe.random_bank:
        return build_bank(target, recipe.design, horizon, seed)
    windows, futures = training_futures(target, recipe.design, horizon)
    rows = np.sort(np.random.default_rng(seed).permutation(len(windows))[: recipe.design.bank_size])
    return Bank(windows[rows], futures[rows], pattern_keys(target.pasts))


def fit_recipe(
    target: Target, horizon: int, recipe: Recipe, seed: int, bank: Bank | None = None
) -> Forecaster:
    """`bank` saves building again one that `bank_for` has given."""
    with one_thread(), target.caching():
        bank, values, extras = bank or bank_for(target, horizon, recipe, seed), None, []
        if bank is not None:
            pool = _retrieve(target, bank, recipe, horizon, seed)
            values, extras = bank.values[:, :horizon].copy(), [pool.index, pool.score]
        if recipe.backbone == "chronos":
            extras.append(chronos_forecasts(target.pasts, horizon))
        model, _ = fit_network(
            _train_backbone,
            *(target, horizon, recipe, values, extras),
            build=partial(network, recipe, target.lookback, horizon, values),
            seed=seed,
            precision=recipe.precision,
        )
    return Forecaster(
        model, WindowBatches(target, horizon, extras, Hardware.detect().device), seed, bank
    )


def network(recipe: Recipe, lookback: int, horizon: int, values: np.ndarray | None) -> nn.Module:
    """Chronos is frozen, so PFRP is given its forecasts and not the model."""
    backbone, dtype = None, Hardware.detect(recipe.precision).dtype
    if recipe.backbone != "chronos":
        shape = recipe.shape | ({"dtype": dtype} if recipe.backbone == "patchtst" else {})
        backbone = _BACKBONES[recipe.backbone](lookback, horizon, **shape)
        if recipe.design is None:
            return backbone
    assert recipe.design is not None
    return PFRP(backbone, torch.tensor(values), lookback, recipe.design, dtype)


@cached
def _train_backbone(
    target: Target,
    horizon: int,
    recipe: Recipe,
    values: np.ndarray | None,
    extras: list[np.ndarray],
    hardware: Hardware,
    seed: int,
) -> Arrays:
    batches = WindowBatches(target, horizon, extras, hardware.device)
    with seeded(seed):
        model = network(recipe, target.lookback, horizon, values).to(hardware.device)
        learn(model, batches, recipe.schedule, replayable=can_replay(model))
    return {"weights": weights_of(model)}


def chronos_forecasts(pasts: np.ndarray, horizon: int) -> np.ndarray:
    """Chronos-Bolt's median, with each block of steps added to the past for the next."""
    known = np.array(pasts)
    while known.shape[1] < pasts.shape[1] + horizon:
        known = np.hstack([known, _chronos_block(known, chronos_fingerprint())["median"]])
    return known[:, pasts.shape[1] :][:, :horizon]


@cached
def _chronos_block(pasts: np.ndarray, fingerprint: str) -> Arrays:
    return {"median": chronos_quantiles(pasts, _CHRONOS_BLOCK)[:, 4] + pasts[:, -1:]}


def _retrieve(target: Target, bank: Bank, recipe: Recipe, horizon: int, seed: int) -> Pool:
    design = recipe.design
    assert design is not None
    if recipe.retrieval in ("encoder", "pattern"):
        return look_up(target, bank, design, horizon)
    reranked = recipe.retrieval == "learned"
    count = max(design.top_k, min(100, design.bank_size // 5) if reranked else 0)
    span = bank.values.shape[1] if design.masked else None
    likeness = _likeness(target, bank.windows, recipe.retrieval)
    pool = best_entries(likeness, target, bank.windows, horizon, count, span)
    if not reranked:
        return pool
    split, k = (target.train_end, target.validation_end), design.top_k
    task = as_task(target, horizon, split, memory_cap=len(bank.windows), pool_size=count, k=k)
    schedule = Schedule(max_epochs=recipe.reranker_epochs)
    learned = Learned(schedule=schedule, precision=recipe.precision)
    # Before its refit, it has learnt from the training rows alone.
    fitted = learned.fitted(task.history, seed, "selected")
    context = fitted.context(target.pasts)
    scores = fitted.score(context, context[bank.windows], pool)
    return Pool(pool.index, scores).take(top(scores, k))


def _likeness(target: Target, entries: np.ndarray, retrieval: str) -> Likeness:
    """How distances became similarities is not published. Here each is 1 for a perfect match."""
    if retrieval == "mse":  # between z-scores it would only repeat Pearson's ranking
        known = target.pasts[entries].astype(float)

        def closeness(windows: np.ndarray) -> np.ndarray:
            asked = target.pasts[windows].astype(float)
            squares = np.square(asked).sum(axis=1)[:, None] + np.square(known).sum(axis=1)
            return 1 / (1 + (squares - 2 * asked @ known.T) / target.lookback)

        return closeness
    if retrieval == "dtw":
        scaled = z_scores(target.pasts)
        distance = _dtw_table(scaled, scaled[entries], Hardware.detect().device)["distance"]
        return lambda windows: 1 / (1 + distance[windows] / target.lookback)
    return by_cosine(pattern_keys(target.pasts), entries)


def as_task(target: Target, horizon: int, split: tuple[int, int], **changes: Any) -> Task:
    """A task of the first paper. Its times are blank, so that no calendar can be read."""
    series = Series(
        name=target.name,
        values=target.values[:, None],
        channels=(target.column,),
        times=np.zeros(len(target.values), "datetime64[s]"),
        sha256="",
        origin="unverified",
        observed=None if target.observed.all() else target.observed[:, None],
    )
    changes |= {"lookback": target.lookback, "split": split, "cache": target.cache}
    return make_task(series, Settings(horizon=horizon, stride=1, **changes))


@torch.inference_mode()
def dtw(asked: np.ndarray, known: np.ndarray, device: str) -> np.ndarray:
    """Dynamic time warping: each pair's least summed squared gap, found by anti-diagonals."""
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
def _dtw_table(asked: np.ndarray, known: np.ndarray, device: str) -> Arrays:
    """It takes far longer than training, and serves every horizon."""
    return {"distance": dtw(asked, known, device)}
