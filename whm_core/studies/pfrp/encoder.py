"""Predictive contrastive learning: pasts are drawn together when their futures are alike."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whm_core.cache import Arrays, cached
from whm_core.protocol.retriever import History, Retrieve
from whm_core.retrieval.rules import Similarity
from whm_core.studies.backbones import PatchTST, TimesNet
from whm_core.studies.pfrp.recipes import Encoding, plain_adam
from whm_core.studies.pfrp.target import z_scores
from whm_core.training import (
    Hardware,
    Objective,
    can_replay,
    epochs_of,
    fit_network,
    seeded,
    train,
    weights_of,
)

_WIDTH = 16
_TEMPERATURE = 0.05


def encoder_network(kind: str, lookback: int) -> nn.Module:
    """The sizes of the two large encoders are not published. These are the ETTh1 backbones'."""
    if kind == "patchtst":
        return PatchTST(
            lookback, _WIDTH, patch=16, stride=8, width=512, heads=8, layers=1, hidden=2048
        )
    if kind == "timesnet":
        return TimesNet(lookback, _WIDTH, width=16, hidden=32, periods=5)
    return nn.Sequential(nn.Linear(lookback, 64), nn.ReLU(), nn.Linear(64, _WIDTH))


def contrastive_loss(codes: Tensor, judged: Tensor, time: Tensor, apart: int) -> Tensor:
    """Each window's positive is the one nearest in `judged`, of those far enough away in time."""
    near = (time[:, None] - time).abs() < apart
    distance = torch.addmm(judged.square().sum(dim=1), judged, judged.T, alpha=-2)
    positive = distance.masked_fill_(near, torch.inf).min(dim=1).indices
    codes = functional.normalize(codes, dim=1)
    logits = (codes @ (codes.T / _TEMPERATURE)).masked_fill(near, -1e9)
    return functional.cross_entropy(logits, positive)


@dataclass(frozen=True)
class Encoder:
    network: nn.Module

    @torch.inference_mode()
    def __call__(self, pasts: np.ndarray) -> np.ndarray:
        """Keys of unit length."""
        device = next(self.network.parameters()).device
        batches = torch.tensor(z_scores(pasts, ddof=1), device=device).split(1024)
        return functional.normalize(torch.cat(list(map(self.network, batches)))).cpu().numpy()


def fit_encoder(
    past: np.ndarray, future: np.ndarray, time: np.ndarray, encoding: Encoding, seed: int
) -> Encoder:
    """`future` is used as it is given."""
    build = partial(encoder_network, encoding.network, past.shape[1])
    examples = z_scores(past, ddof=1), future, time
    network, _ = fit_network(
        _train_encoder, *examples, encoding, build=build, seed=seed, precision="float32"
    )
    return Encoder(network)


@cached
def _train_encoder(
    past: np.ndarray,
    future: np.ndarray,
    time: np.ndarray,
    encoding: Encoding,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    x, y, t = (torch.tensor(part, device=hardware.device) for part in (past, future, time))

    def loss(model: nn.Sequential, rows: Tensor) -> Tensor:
        encoder, head = model
        pasts, futures = x.index_select(0, rows), y.index_select(0, rows)
        if encoding.objective == "forecast":
            return functional.mse_loss(head(encoder(pasts)), futures)
        judged = futures if encoding.objective == "future" else pasts
        return contrastive_loss(encoder(pasts), judged, t[rows], encoding.apart)

    schedule = plain_adam(learning_rate=1e-3, batch_size=256, max_epochs=encoding.epochs)
    with seeded(seed):
        encoder = encoder_network(encoding.network, x.shape[1])
        model = nn.Sequential(encoder, nn.Linear(_WIDTH, y.shape[1])).to(hardware.device)
        objective = Objective(len(x), loss, can_replay(model))
        train(model, epochs_of(model, [objective], schedule), schedule)
    return {"weights": weights_of(encoder)}


@dataclass(frozen=True, kw_only=True)
class EncoderRetriever:
    """PFRP's encoder under the first paper's protocol. It learns from the task's memory."""

    epochs: int = 80
    anchored: bool = False  # pick positives by the protocol's own distance, not between z-scores

    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        memory = history.memory
        future = memory.future if self.anchored else z_scores(memory.future, ddof=1)
        encode = fit_encoder(memory.past, future, memory.time, Encoding(epochs=self.epochs), seed)
        return Similarity(encode, "dot").fit(history, seed)
