"""Training and scoring any torch module on a target, alone or within PFRP."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from whm_core.errors import WhmError, check_counts
from whm_core.evaluation.comparisons import compare
from whm_core.evaluation.summary import labelled_scores
from whm_core.fingerprint import digest
from whm_core.studies.pfrp.bank import Bank, build_bank, look_up, overlaps
from whm_core.studies.pfrp.fusion import PFRP, Explained
from whm_core.studies.pfrp.recipes import Design, plain_adam
from whm_core.studies.pfrp.target import Part, Target
from whm_core.threads import one_thread
from whm_core.training import Hardware, Objective, Schedule, epochs_of, seeded, train

_TOGETHER = 24  # consecutive windows that the bootstrap takes as one anchor


class WindowBatches:
    """A target's windows as tensors. A network takes a past, and then its row of each extra."""

    def __init__(
        self, target: Target, horizon: int, extras: Sequence[np.ndarray], device: str
    ) -> None:
        self.target, self.horizon, self.device = target, horizon, device
        self.training = torch.tensor(target.windows("train", horizon), device=device)
        values = torch.tensor(target.values, device=device)
        self._futures = values[target.lookback :].unfold(0, horizon, 1)
        self._inputs = [
            values.unfold(0, target.lookback, 1),
            *(torch.as_tensor(part, device=device) for part in extras),
        ]

    def inputs(self, windows: Tensor | list[int]) -> list[Tensor]:
        return [part[windows] for part in self._inputs]

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        """On these rows of the training windows."""
        windows = self.training[rows]
        return nn.functional.mse_loss(model(*self.inputs(windows)), self._futures[windows])

    @torch.no_grad()
    def run(self, network: Callable[..., Tensor], part: Part) -> np.ndarray:
        windows = torch.tensor(self.target.windows(part, self.horizon), device=self.device)
        batches = windows.split(256 if self.device == "cpu" else 4096)
        return torch.cat([network(*self.inputs(batch)) for batch in batches]).cpu().numpy()


@dataclass(frozen=True)
class Forecaster:
    """A trained network. Only `predict` gives the series' own units; the rest is standardised."""

    model: nn.Module
    batches: WindowBatches
    seed: int
    bank: Bank | None = None

    def forecasts(self, part: Part = "test") -> np.ndarray:
        """A row for each of `target.windows(part, horizon)`."""
        return self.batches.run(self.model, part)

    @torch.no_grad()
    def predict(self) -> np.ndarray:
        """The steps that follow the target's last row."""
        target = self.batches.target
        said = self.model(*self.batches.inputs([-1]))[0].cpu().numpy()
        return target.mean + target.std * said.astype(float)

    @torch.no_grad()
    def explain(self, window: int) -> tuple[np.ndarray, Explained]:
        """The windows that PFRP retrieved for one, and the parts of its forecast."""
        if self.bank is None or not isinstance(self.model, PFRP):
            raise WhmError("A backbone alone retrieves nothing. Fit it with a `design`.")
        inputs = self.batches.inputs([window])
        parts = (part[0].cpu() for part in self.model.explain(*inputs))
        return self.bank.windows[inputs[1][0].cpu().numpy()], Explained(*parts)

    def scores(self, name: str) -> pd.DataFrame:
        """A row for each test window. PFRP adds its fusion weight, and how much training leaked."""
        model, batches = self.model, self.batches
        target, horizon = batches.target, batches.horizon
        scores = window_scores(target, horizon, name, self.seed, self.forecasts)
        if self.bank is None or not isinstance(model, PFRP):
            return scores
        retrieved = self.bank.windows[batches.run(lambda past, index, *rest: index, "train")]
        asking = target.windows("train", horizon)[:, None]
        leaks = overlaps(asking, retrieved, target.lookback, horizon, horizon)

        def trust(past: Tensor, index: Tensor, cosine: Tensor, *_: Tensor) -> Tensor:
            """It does not depend on the backbone's forecast, so a number stands in for that."""
            return model.explain(past, index, cosine, past[:, -1:]).trust[:, 0]

        return scores.assign(
            fusion_weight=batches.run(trust, "test"),
            leaking_share=np.float32(leaks.any(axis=1).mean()),
        )


def fit_forecaster(
    backbone: nn.Module | Callable[[int, int], nn.Module],
    target: Target,
    horizon: int,
    design: Design | None = None,
    *,
    learning_rate: float = 1e-3,
    batch_size: int = 32,
    max_epochs: int = 10,
    patience: int = 3,
    precision: str = "auto",
    seed: int = 0,
) -> Forecaster:
    """Train a map from (windows, lookback) to (windows, horizon): within PFRP, given a `design`.

    `backbone` is a module, of which a copy is trained, or it makes one from the lookback and the
    horizon, and then `seed` sets its first weights too. Its training is never cached.
    """
    check_counts(horizon=horizon, batch_size=batch_size, max_epochs=max_epochs, patience=patience)
    training = len(target.windows("train", horizon))
    if batch_size > 1 and training % batch_size == 1:  # batch normalisation refuses a lone window
        batch_size = next(n for n in range(batch_size, training + 2) if training % n != 1)
    schedule = plain_adam(
        learning_rate=learning_rate, batch_size=batch_size, max_epochs=max_epochs, patience=patience
    )
    hardware = Hardware.detect(precision)
    with one_thread(), seeded(seed):
        model, bank, extras = _own_copy(backbone, target.lookback, horizon, hardware), None, []
        if design is not None:
            bank = build_bank(target, design, horizon, seed)
            pool = look_up(target, bank, design, horizon)
            values, extras = torch.tensor(bank.values[:, :horizon]), [pool.index, pool.score]
            model = PFRP(model, values, target.lookback, design, hardware.dtype).to(hardware.device)
        batches = WindowBatches(target, horizon, extras, hardware.device)
        if any(weight.requires_grad for weight in model.parameters()):
            torch.manual_seed(seed)  # the same batches, with PFRP or without
            learn(model, batches, schedule)
    return Forecaster(model.eval(), batches, seed, bank)


@torch.no_grad()
def _own_copy(
    backbone: nn.Module | Callable[[int, int], nn.Module],
    lookback: int,
    horizon: int,
    hardware: Hardware,
) -> nn.Module:
    """Tried on one batch, since the loss would broadcast a wrong shape without complaint."""
    model = backbone if isinstance(backbone, nn.Module) else backbone(lookback, horizon)
    model = copy.deepcopy(model).to(hardware.device, torch.float32).eval()
    wanted = f"The backbone must map a tensor of shape (3, {lookback}) to one of (3, {horizon})"
    try:
        said = model(torch.randn(3, lookback, device=hardware.device))
    except Exception as error:
        raise WhmError(f"{wanted}, and it raised {error!r}.") from error
    found = tuple(said.shape) if isinstance(said, Tensor) else f"a {type(said).__name__}"
    if found != (3, horizon):
        raise WhmError(f"{wanted}, and it gave {found}.")
    return model


def learn(
    model: nn.Module, batches: WindowBatches, schedule: Schedule, *, replayable: bool = False
) -> None:
    """Leave in the model its best epoch on validation. The rate halves from the third epoch on."""
    target, horizon = batches.target, batches.horizon
    truth = target.futures(horizon)[target.windows("validation", horizon)]
    objective = Objective(len(batches.training), batches.loss, replayable)
    train(
        model,
        epochs_of(model, [objective], schedule),
        schedule,
        validate=lambda: float(np.square(batches.run(model, "validation") - truth).mean()),
        rate_factor=lambda epoch: 0.5 ** max(0, epoch - 1),
    )


def window_scores(
    target: Target, horizon: int, name: str, seed: int, forecast: Callable[[Part], np.ndarray]
) -> pd.DataFrame:
    """A row for each test window. The validation error, which all choices go by, is in each."""

    def misses(part: Part) -> np.ndarray:
        return forecast(part) - target.futures(horizon)[target.windows(part, horizon)]

    missed, windows = misses("test"), target.windows("test", horizon)
    scores = {
        "channel": np.int32(0),
        "time": windows + target.lookback,
        "mse": np.square(missed).mean(axis=1),
        "mae": np.abs(missed).mean(axis=1),
        "validation_mse": np.square(misses("validation")).mean(),
    }
    queries = digest((target.values, scores["time"], horizon))[:12]
    return labelled_scores(target.name, horizon, name, seed, queries, scores)


def compare_forecasts(scores: pd.DataFrame, pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """In MSE. Neighbouring windows are all but the same, so they are resampled together."""
    together = np.clip(scores.groupby("horizon")["time"].nunique().min() // 16, 1, _TOGETHER)
    time, channel = np.divmod(scores["time"], together)
    return compare(scores.assign(time=time * together, channel=channel), pairs, metric="mse")
