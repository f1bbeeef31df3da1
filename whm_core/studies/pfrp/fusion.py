"""PFRP's second stage: one wrapper round any forecaster."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from whm_core.studies.pfrp.recipes import Design


class Explained(NamedTuple):
    forecast: Tensor
    retrieved: Tensor  # the forecast from the bank alone
    local: Tensor  # the backbone's
    weights: Tensor  # of the entries
    trust: Tensor  # (windows, 1): the share of `retrieved` in the forecast, the paper's w1


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class PFRP(nn.Module):
    """`backbone` maps (windows, lookback) to (windows, horizon). `values` is (entries, horizon).

    A frozen backbone need not be run again: pass None, and give `forward` its forecasts.
    """

    values: Tensor
    _rounded: Tensor

    def __init__(
        self,
        backbone: nn.Module | None,
        values: Tensor,
        lookback: int,
        design: Design,
        dtype: torch.dtype = torch.float32,  # of the confidence gate, which is most of the work
    ) -> None:
        super().__init__()
        horizon = values.shape[1]
        self.backbone, self._design, self._dtype = backbone, design, dtype
        self.register_buffer("values", values, persistent=False)
        self.register_buffer("_rounded", values.to(dtype), persistent=False)
        self.confidence = _mlp(lookback + horizon, design.gate_width, 1)
        self.output = _mlp(lookback, 2 * lookback, 2 * horizon)
        self.fusion = _mlp(design.top_k, design.gate_width, 2)
        last = self.output[2].state_dict()  # it starts as α = 1 and β = 0
        last["weight"].zero_()
        last["bias"].copy_(torch.arange(2 * horizon) < horizon)

    def forward(
        self, past: Tensor, index: Tensor, cosine: Tensor, local: Tensor | None = None
    ) -> Tensor:
        return self.explain(past, index, cosine, local).forecast

    def explain(
        self, past: Tensor, index: Tensor, cosine: Tensor, local: Tensor | None = None
    ) -> Explained:
        """`index` and `cosine` are (windows, top_k), best first."""
        design = self._design
        mean, spread = past.mean(dim=1, keepdim=True), past.std(dim=1, keepdim=True).clamp(min=1e-6)
        scaled = (past - mean) / spread
        confidence = cosine * self._plausible(scaled, index) if design.confidence_gate else cosine
        weights = confidence.softmax(dim=1)
        shape = functional.embedding_bag(index, self.values, mode="sum", per_sample_weights=weights)
        if design.output_gate:
            alpha, beta = self.output(scaled).chunk(2, dim=1)
            shape = torch.addcmul(beta, alpha, shape)
        retrieved = torch.addcmul(mean, spread, shape)
        if not design.with_backbone:
            return Explained(retrieved, retrieved, retrieved, weights, torch.ones_like(mean))
        if local is None:
            assert self.backbone is not None
            local = self.backbone(past)
        trust = self.fusion(weights if design.normalised_fusion else confidence).softmax(dim=1)[
            :, :1
        ]
        return Explained(torch.lerp(local, retrieved, trust), retrieved, local, weights, trust)

    def _plausible(self, scaled: Tensor, index: Tensor) -> Tensor:
        """The confidence gate. Its first layer is a query part plus a bank part, each made once."""
        first, last = (
            self.confidence[0].state_dict(keep_vars=True),
            self.confidence[2].state_dict(keep_vars=True),
        )
        of_query, of_entry = first["weight"].tensor_split([scaled.shape[1]], dim=1)
        query = functional.linear(scaled, of_query, first["bias"]).to(self._dtype)
        of_entry, rows = of_entry.to(self._dtype).T, index.flatten()
        if len(rows) < len(self.values):
            entry = self._rounded.index_select(0, rows) @ of_entry
        else:
            entry = (self._rounded @ of_entry).index_select(0, rows)
        hidden = functional.gelu(entry.view(*index.shape, -1) + query[:, None])
        return ((hidden @ last["weight"][0].to(self._dtype)).float() + last["bias"]).sigmoid()
