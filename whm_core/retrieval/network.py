"""The reranker's network and its inputs (equations 4 and 5)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_DROPOUT = 0.1
_FAR_LEFT = -1e4
_SCORING_BATCH = {"cpu": 64, "cuda": 1024}
_FEATURES_KEPT = 2**26  # beyond this many numbers they are made batch by batch, to bound memory


@dataclass(frozen=True, kw_only=True)
class Lists:
    """Queries and their pools, as the reranker sees them."""

    query_context: np.ndarray  # (queries, features)
    memory_context: np.ndarray  # (windows, features); further columns describe the candidate alone
    index: np.ndarray  # (queries, pool) rows of the memory
    similarity: np.ndarray  # (queries, pool); −∞ in the places that pad a short pool

    @property
    def width(self) -> int:
        return 1 + 3 * self.query_context.shape[1] + self.memory_context.shape[1]


class PairFeatures:
    """[s, z_q, z_i, z_q − z_i, |z_q − z_i|] for the queries that it is indexed with.

    A 1 follows, for the first layer's bias, and then zeros up to a width that vector units like.
    """

    def __init__(self, lists: Lists, device: str, *, reused: bool) -> None:
        self._query = torch.tensor(lists.query_context, device=device)
        self._memory = torch.tensor(lists.memory_context, device=device)
        self._index = torch.as_tensor(lists.index, device=device)
        self._similarity = torch.as_tensor(lists.similarity, device=device)
        self._padded = bool(np.isneginf(lists.similarity[:, -1]).any())
        self._tail = torch.eye(1, 16 - lists.width % 16, device=device)
        self.pool_size = lists.index.shape[1]
        keep = reused and lists.index.size * lists.width <= _FEATURES_KEPT
        self._kept = self._make(torch.arange(len(self))) if keep else None

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self._index.device)
        return self._make(rows) if self._kept is None else self._kept.index_select(0, rows)

    def mask(self, scores: Tensor, rows: Tensor) -> Tensor:
        """Put padding below every real candidate. It stays finite, or its zero weight gives NaN."""
        return (
            scores.masked_fill(self._similarity[rows].isneginf(), -1e9) if self._padded else scores
        )

    def _make(self, rows: Tensor) -> Tensor:
        candidate = functional.embedding(self._index[rows], self._memory)
        query = self._query[rows, None].expand(-1, candidate.shape[1], -1)
        gap = query - candidate[..., : query.shape[2]]
        tail = self._tail.expand(*candidate.shape[:2], -1)
        similarity = self._similarity[rows, :, None].nan_to_num(neginf=0)
        return torch.cat([similarity, query, candidate, gap, gap.abs(), tail], dim=2)


class Reranker(nn.Module):
    """Pattern's score plus softplus(a) times the output of the paper's network:

    Linear(128), LayerNorm, GELU, Dropout, Linear(64), GELU, Dropout, Linear(1).

    `forward` computes just that function, rearranged for speed.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.norm = nn.Linear(width, 128), nn.LayerNorm(128)
        self.second, self.last = nn.Linear(128, 64), nn.Linear(64, 1)
        self.scale = nn.Parameter(torch.tensor(math.log(math.expm1(0.1))))  # softplus gives 0.1
        self._silencers = torch.empty(0)

    def forward(self, features: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        boost = 1 / (1 - _DROPOUT) if self.training else 1
        hidden = self._hidden_layer(*self._fold_layer_norm(features.to(dtype)), self.norm.bias)
        hidden = self._hidden_layer(hidden, boost * self.second.weight, self.second.bias)
        output = functional.linear(hidden, (boost * self.last.weight).to(dtype)).squeeze(2)
        return features[..., 0] + functional.softplus(self.scale) * (
            output.float() + self.last.bias
        )

    def _fold_layer_norm(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs and weights whose product is LayerNorm(Wx), with no pass over the 128 outputs.

        Once W's columns are centred, Wx has mean 0 and variance xᵀ(WᵀW / 128)x.
        """
        weight = torch.cat([self.first.weight, self.first.bias[:, None]], dim=1)
        weight = functional.pad(weight - weight.mean(dim=0), (0, inputs.shape[2] - weight.shape[1]))
        mixed = _as_rows(_convolve(inputs, weight.T @ weight / len(weight)))
        variance = (mixed * inputs).sum(dim=2, keepdim=True).clamp(min=0)
        return inputs * (variance + self.norm.eps).rsqrt(), self.norm.weight[:, None] * weight

    def _hidden_layer(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Linear, GELU, and dropout without its rescaling, which the next layer's weights carry.

        GELU and its slope are both 0 far to the left, so a unit is dropped by pushing it there.
        """
        hidden = _convolve(inputs, weight, bias.to(inputs.dtype))
        if self.training and hidden.is_cuda:
            dropped = torch.rand_like(hidden, dtype=torch.float32) < _DROPOUT
            hidden = hidden.add(dropped, alpha=_FAR_LEFT)
        elif self.training:
            self._silence(hidden.detach().as_strided([hidden.numel()], [1]))
        return functional.gelu(_as_rows(hidden))

    def _silence(self, units: Tensor) -> None:
        """On a CPU, drawing a mask costs more than all of a step, so each is a slice of one draw.

        A float whose bytes are each at least those of a negative one lies at least as far left.
        Raising bytes is four times as fast as adding in bfloat16.
        """
        size = len(units)
        if len(self._silencers) < 2 * size:
            dropped = torch.rand(2 * size) < _DROPOUT
            self._silencers = torch.where(dropped, _FAR_LEFT, 0).to(units.dtype)
        start = int(torch.randint(len(self._silencers) - size + 1, ()))
        units.view(torch.uint8).clamp_(min=self._silencers[start : start + size].view(torch.uint8))

    @torch.inference_mode()
    def score(self, features: PairFeatures) -> np.ndarray:
        """In float32, and in batches of one shape, so that no query's score depends on another."""
        self.eval()
        count, device = len(features), self.scale.device
        size = _SCORING_BATCH[device.type]
        rows = torch.arange(count + -count % size, device=device).clamp(max=count - 1)
        scores = torch.empty(count, features.pool_size, device=device)
        with torch.backends.cudnn.flags(enabled=False):  # cuDNN would round to TF32
            for batch in rows.split(size):
                scores[batch] = features.mask(self(features[batch]), batch)
        return scores.cpu().numpy()


def _convolve(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer as a 1 × 1 convolution: in float32, twice as fast on AMD processors."""
    image = rows[:, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(image, weight.to(rows.dtype)[:, :, None, None], bias)


def _as_rows(image: Tensor) -> Tensor:
    """Back to (queries, pool, width). Both layouts are views of the same memory."""
    return image.permute(0, 2, 3, 1).flatten(1, 2)
