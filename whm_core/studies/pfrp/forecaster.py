"""From a recipe to a trained backbone, alone or within PFRP."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from whm_core.cache import Arrays, cached
from whm_core.retrieval.search import Pool
from whm_core.studies.backbones import DLinear, PatchTST, SparseTSF, TimesNet
from whm_core.studies.pfrp.fusion import PFRP
from whm_core.studies.pfrp.learning import Feed, learn
from whm_core.studies.pfrp.recipes import Recipe
from whm_core.studies.pfrp.target import LOOKBACK, Target
from whm_core.threads import one_thread
from whm_core.training import Hardware, restored

_BACKBONES: dict[str, Callable[..., nn.Module]] = {
    "dlinear": DLinear,
    "sparsetsf": SparseTSF,
    "patchtst": PatchTST,
    "timesnet": TimesNet,
}


@dataclass(frozen=True)
class Given:
    """What is frozen before a forecaster is trained."""

    values: np.ndarray | None = None  # the bank's, cut to the horizon
    pool: Pool | None = None
    local: np.ndarray | None = None  # a pretrained backbone's forecast for every window

    @property
    def extras(self) -> list[np.ndarray]:
        retrieved = [] if self.pool is None else [self.pool.index, self.pool.score]
        return retrieved + ([] if self.local is None else [self.local])


def network(recipe: Recipe, horizon: int, given: Given) -> nn.Module:
    backbone = None
    if given.local is None:
        backbone = _BACKBONES[recipe.backbone](LOOKBACK, horizon, **recipe.shape)
        if recipe.design is None:
            return backbone
    assert recipe.design is not None
    dtype = Hardware.detect(recipe.precision).dtype
    return PFRP(backbone, torch.tensor(given.values), LOOKBACK, recipe.design, dtype)


def fit(
    target: Target, horizon: int, recipe: Recipe, given: Given, seed: int
) -> tuple[nn.Module, Feed]:
    hardware = Hardware.detect(recipe.precision)
    with one_thread():
        weights = _train_backbone(target, horizon, recipe, given, hardware, seed)["weights"]
    model = restored(partial(network, recipe, horizon, given), weights).to(hardware.device)
    return model, Feed(target, horizon, given.extras, hardware.device)


@cached
def _train_backbone(
    target: Target, horizon: int, recipe: Recipe, given: Given, hardware: Hardware, seed: int
) -> Arrays:
    feed = Feed(target, horizon, given.extras, hardware.device)
    return learn(partial(network, recipe, horizon, given), feed, recipe.schedule, seed)
