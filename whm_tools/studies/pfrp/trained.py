"""A forecaster by its name: its bank, what it retrieves, and its training."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from whm_core.studies.methods import paper_learned
from whm_core.studies.pfrp.bank import build_bank
from whm_core.studies.pfrp.forecaster import Given, fit
from whm_core.studies.pfrp.fusion import PFRP, Explained
from whm_core.studies.pfrp.learning import Feed
from whm_core.studies.pfrp.lookup import look_up
from whm_core.studies.pfrp.recipes import Recipe
from whm_core.studies.pfrp.target import Target
from whm_core.threads import one_thread
from whm_tools.studies.pfrp.cookbook import Cookbook
from whm_tools.studies.pfrp.pretrained import chronos_forecasts


@dataclass(frozen=True)
class Trained:
    model: nn.Module
    feed: Feed
    entries: np.ndarray | None  # the windows in its bank

    @torch.inference_mode()
    def explain(self, window: int) -> tuple[np.ndarray, Explained]:
        """The windows that PFRP retrieved for one, and the parts of its forecast."""
        assert isinstance(self.model, PFRP)
        assert self.entries is not None
        inputs = self.feed.inputs(torch.tensor([window], device=self.feed.device))
        parts = (part[0].cpu() for part in self.model.explain(*inputs))
        return self.entries[inputs[1][0].cpu()], Explained(*parts)


def trained(target: Target, horizon: int, name: str, cookbook: Cookbook, seed: int) -> Trained:
    recipe = cookbook.recipe(name, target, horizon)
    with one_thread():
        given, entries = _freeze(target, horizon, recipe, cookbook, seed)
        return Trained(*fit(target, horizon, recipe, given, seed), entries)


def _freeze(
    target: Target, horizon: int, recipe: Recipe, cookbook: Cookbook, seed: int
) -> tuple[Given, np.ndarray | None]:
    local = chronos_forecasts(target.pasts, horizon) if recipe.backbone == "chronos" else None
    if recipe.design is None:
        return Given(local=local), None
    bank = build_bank(target, recipe.design, seed)
    learned = paper_learned(max_epochs=cookbook.max_epochs, precision=cookbook.precision)
    pool = look_up(target, bank, recipe.design, horizon, learned, seed)
    return Given(np.ascontiguousarray(bank.values[:, :horizon]), pool, local), bank.windows
