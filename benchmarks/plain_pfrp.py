"""PFRP as one would first write it: everything is done again for each batch. It is a baseline."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from whm_core.studies.backbones import DLinear, SparseTSF
from whm_core.studies.pfrp.bank import Bank
from whm_core.studies.pfrp.target import Part, Target
from whm_tools.studies.pfrp.recipes import Recipe

LOOKBACK = 96


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class PlainPFRP(nn.Module):
    def __init__(
        self, backbone: nn.Module, encoder: nn.Module, bank: Bank, horizon: int, k: int
    ) -> None:
        super().__init__()
        self.backbone, self.encoder, self.k = backbone, encoder.requires_grad_(False), k
        self.keys = torch.tensor(bank.keys[bank.windows])
        self.values = torch.tensor(bank.values[:, :horizon])
        self.confidence, self.fusion = _mlp(LOOKBACK + horizon, 128, 1), _mlp(k, 128, 2)
        self.output = _mlp(LOOKBACK, 192, 2 * horizon)
        self.output.state_dict()["2.weight"].zero_()
        self.output.state_dict()["2.bias"].copy_(torch.arange(2 * horizon) < horizon)

    def forward(self, past: Tensor) -> Tensor:
        mean, spread = past.mean(dim=1, keepdim=True), past.std(dim=1, keepdim=True).clamp(min=1e-6)
        scaled = (past - mean) / spread
        cosine, index = (functional.normalize(self.encoder(scaled)) @ self.keys.T).topk(self.k)
        values = self.values[index]
        pairs = torch.cat([scaled[:, None].expand(-1, self.k, -1), values], dim=2)
        confidence = cosine * self.confidence(pairs)[..., 0].sigmoid()
        alpha, beta = self.output(scaled).chunk(2, dim=1)
        shape = (confidence.softmax(dim=1)[..., None] * values).sum(dim=1)
        shares = self.fusion(confidence).softmax(dim=1)
        retrieved = spread * (alpha * shape + beta) + mean
        return shares[:, :1] * retrieved + shares[:, 1:] * self.backbone(past)


def run_plainly(
    target: Target, horizon: int, recipe: Recipe, encoder: nn.Module, bank: Bank, seed: int
) -> float:
    """The test MSE. Unlike the release, it does not test after each epoch."""
    torch.manual_seed(seed)
    schedule = recipe.schedule
    kind = DLinear if recipe.backbone == "dlinear" else SparseTSF
    model: nn.Module = kind(LOOKBACK, horizon, **recipe.shape)
    if recipe.design:
        model = PlainPFRP(model, encoder, bank, horizon, recipe.design.top_k)
    whole = torch.tensor(target.values).unfold(0, LOOKBACK + horizon, 1)

    def losses(part: Part) -> map:
        windows = torch.utils.data.TensorDataset(whole[target.windows(part, horizon)])
        loader = DataLoader(windows, schedule.batch_size, shuffle=part != "test")
        return map(loss, loader)

    def loss(batch: list[Tensor]) -> Tensor:
        return functional.mse_loss(model(batch[0][:, :LOOKBACK]), batch[0][:, LOOKBACK:])

    @torch.no_grad()
    def error(part: Part) -> float:
        return torch.stack(list(losses(part))).mean().item()

    optimiser = torch.optim.Adam(weight for weight in model.parameters() if weight.requires_grad)
    best, best_epoch, best_state = math.inf, 0, {}
    for epoch in range(schedule.max_epochs):
        optimiser.param_groups[0]["lr"] = schedule.learning_rate / 2 ** max(0, epoch - 1)
        for batch_loss in losses("train"):
            optimiser.zero_grad()
            batch_loss.backward()
            optimiser.step()
        if (found := error("validation")) < best:
            best, best_epoch, best_state = found, epoch, copy.deepcopy(model.state_dict())
        elif epoch - best_epoch >= schedule.patience:
            break
    model.load_state_dict(best_state)
    return error("test")
