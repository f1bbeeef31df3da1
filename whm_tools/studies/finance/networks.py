"""The finance study's forecasting networks, and their training by the reranker's two steps."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from whm_core.cache import Arrays, cached
from whm_core.studies.backbones import DLinear, ITransformer, PatchTST, mlp
from whm_core.threads import one_thread
from whm_core.training import Hardware, Objective, Schedule, restored, select_and_refit

Examples = tuple[np.ndarray, np.ndarray]  # inputs and futures, in percent


class Gate(nn.Module):
    """Weights for a query's neighbours, and a gate towards no change.

    Its input is (queries, k, features + horizon): each pair's features, then the future.
    """

    def __init__(self, inputs: int, horizon: int) -> None:
        super().__init__()
        self.horizon = horizon
        self.judge = nn.Sequential(nn.Linear(inputs - horizon, 32), nn.GELU(), nn.Linear(32, 2))

    def forward(self, pairs: Tensor) -> Tensor:
        weight, opening = self.judge(pairs[..., : -self.horizon]).unbind(dim=2)
        forecast = (weight.softmax(dim=1)[..., None] * pairs[..., -self.horizon :]).sum(dim=1)
        return opening.mean(dim=1, keepdim=True).sigmoid() * forecast


_TRANSFORMER = {"width": 64, "heads": 4, "layers": 2, "hidden": 128}
_NETWORKS: dict[str, Callable[[int, int], nn.Module]] = {
    "linear": nn.Linear,
    "mlp": mlp,
    "mlp_local": mlp,
    "dlinear": partial(DLinear, window=5),
    "patchtst": partial(PatchTST, patch=5, stride=2, **_TRANSFORMER),
    "itransformer": partial(ITransformer, **_TRANSFORMER),
    "gated": Gate,
}


def fit_and_forecast(
    name: str,
    training: Examples,
    validation: Examples,
    inputs: np.ndarray,
    schedule: Schedule,
    seed: int,
) -> tuple[np.ndarray, float]:
    """The named network's forecasts for `inputs`, and its validation error before the refit."""
    hardware = Hardware.detect("float32")
    with one_thread():
        trained = _train_forecaster(name, training, validation, schedule, hardware, seed)
    model = restored(_builder(name, training, hardware), trained["refit"])
    return _predict(model, inputs, hardware), float(trained["errors"][-1])


def _builder(name: str, examples: Examples, hardware: Hardware) -> Callable[[], nn.Module]:
    return lambda: _NETWORKS[name](*(part.shape[-1] for part in examples)).to(hardware.device)


@torch.inference_mode()
def _predict(model: nn.Module, inputs: np.ndarray, hardware: Hardware) -> np.ndarray:
    batches = torch.as_tensor(inputs).split(1024)
    return torch.cat([model(batch.to(hardware.device)).cpu() for batch in batches]).numpy()


@cached
def _train_forecaster(
    name: str,
    training: Examples,
    validation: Examples,
    schedule: Schedule,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    def objective(examples: Examples) -> Objective:
        x, y = (torch.as_tensor(part, device=hardware.device) for part in examples)
        return Objective(
            len(x), lambda model, rows: nn.functional.mse_loss(model(x[rows]), y[rows])
        )

    def error(model: nn.Module) -> float:
        return np.square(_predict(model, validation[0], hardware) - validation[1]).mean(dtype=float)

    objectives = [objective(training), objective(validation)]
    return select_and_refit(
        _builder(name, training, hardware), objectives[0], error, objectives, schedule, seed
    )
