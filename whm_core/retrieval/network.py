"""The reranker's network and its inputs (equations 4 and 5): plainly, and then in a fast form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whm_core.errors import WhmError
from whm_core.training import has_avx512

_DROPOUT = 0.1
_FAR_LEFT = -1e4
_SCORING_BATCH = {"cpu": 64, "cuda": 1024}
_FEATURES_KEPT = 2**26  # beyond this many numbers they are made batch by batch, to bound memory


def paper_network(width: int) -> nn.Sequential:
    """From the `width` features of a (query, candidate) pair to a correction of Pattern's score."""
    return nn.Sequential(
        nn.Linear(width, 128),
        nn.LayerNorm(128),
        nn.GELU(),
        nn.Dropout(_DROPOUT),
        nn.Linear(128, 64),
        nn.GELU(),
        nn.Dropout(_DROPOUT),
        nn.Linear(64, 1),
    )


def pair_features(query: Tensor, candidate: Tensor, similarity: Tensor) -> Tensor:
    """[s, z_q, z_i, z_q − z_i, |z_q − z_i|]: Pattern's score, and the two windows' contexts.

    `query` is (queries, features), `candidate` (queries, pool, features), and `similarity`
    (queries, pool). A candidate may have further columns, which describe it alone.
    """
    query = query[:, None].expand(-1, candidate.shape[1], -1)
    gap = query - candidate[..., : query.shape[2]]
    return torch.cat([similarity[..., None], query, candidate, gap, gap.abs()], dim=2)


class Reranker(nn.Module):
    """A candidate's score is Pattern's, plus `alpha` times the network's correction."""

    def __init__(self, network: nn.Module, width: int) -> None:
        super().__init__()
        self.network, self.width = network, width
        self.scale = nn.Parameter(torch.tensor(math.log(math.expm1(0.1))))

    @property
    def alpha(self) -> Tensor:
        """It is positive, and starts at 0.1."""
        return functional.softplus(self.scale)

    def forward(self, features: Tensor) -> Tensor:
        return features[..., 0] + self.alpha * self.correction(features)

    def correction(self, features: Tensor) -> Tensor:
        output, pairs = self.network(features[..., : self.width]), features.shape[:2]
        if output.shape not in (pairs, (*pairs, 1)):
            raise WhmError(
                f"The reranker's network must give one number for each of {tuple(pairs)} queries "
                f"and candidates, and not a tensor of shape {tuple(output.shape)}."
            )
        return output.reshape(pairs)

    @torch.inference_mode()
    def score(self, features: "PairFeatures") -> np.ndarray:
        """In float32, and in batches of one shape, so that no query's score depends on another."""
        self.eval()
        count, device = len(features), self.scale.device
        size = _SCORING_BATCH[device.type]
        rows = torch.arange(count + -count % size, device=device).clamp(max=count - 1)
        scores = torch.empty(count, features.pool_size, device=device)
        for batch in rows.split(size):
            scores[batch] = features.mask(self(features[batch]), batch)
        return scores.cpu().numpy()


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
    """`pair_features` for the queries that it is indexed with.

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
        similarity = self._similarity[rows].nan_to_num(neginf=0)
        tail = self._tail.expand(*candidate.shape[:2], -1)
        return torch.cat([pair_features(self._query[rows], candidate, similarity), tail], dim=2)


class FastReranker(Reranker):
    """`paper_network`'s own function, rearranged for speed. It trains in `dtype`."""

    _silencers: Tensor

    network: Any  # its layers, in order

    def __init__(self, width: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(paper_network(width), width)
        self._dtype = dtype
        self.register_buffer("_silencers", torch.empty(0, dtype=dtype), persistent=False)

    def correction(self, features: Tensor) -> Tensor:
        first, norm, _, _, second, _, _, last = self.network
        boost, dtype = (1 / (1 - _DROPOUT), self._dtype) if self.training else (1, torch.float32)
        inputs, weight = self._fold_layer_norm(features.to(dtype), first, norm)
        hidden = functional.gelu(self._linear(inputs, weight, norm.bias, dropout=self.training))
        hidden = self._linear(hidden, boost * second.weight, second.bias, dropout=self.training)
        output = functional.linear(functional.gelu(hidden), (boost * last.weight).to(dtype))
        return output.squeeze(2).float() + last.bias

    def _fold_layer_norm(self, inputs: Tensor, first: Any, norm: Any) -> tuple[Tensor, Tensor]:
        """Inputs and weights whose product is LayerNorm(Wx), with no pass over the 128 outputs.

        Once W's columns are centred, Wx has mean 0 and variance xᵀ(WᵀW / 128)x.
        """
        weight = torch.cat([first.weight, first.bias[:, None]], dim=1)
        weight = functional.pad(weight - weight.mean(dim=0), (0, inputs.shape[2] - weight.shape[1]))
        mixed = self._linear(inputs, weight.T @ weight / len(weight))
        variance = (mixed * inputs).sum(dim=2, keepdim=True).clamp(min=0)
        return inputs * (variance + norm.eps).rsqrt(), norm.weight[:, None] * weight

    def _linear(
        self, rows: Tensor, weight: Tensor, bias: Any = None, *, dropout: bool = False
    ) -> Tensor:
        """A linear layer, and dropout without its rescaling, which the next layer's weights carry.

        With AVX-512, a 1 × 1 convolution is up to twice as fast as a product. With AVX2 it is
        slower. On a GPU it would round scores to TF32, so it serves only for training.
        """
        weight, bias = weight.to(rows.dtype), None if bias is None else bias.to(rows.dtype)
        if self.training if rows.is_cuda else has_avx512():
            image = rows[:, :, None].permute(0, 3, 1, 2)
            image = functional.conv2d(image, weight[:, :, None, None], bias)
            return (self._drop(image) if dropout else image).permute(0, 2, 3, 1).flatten(1, 2)
        output = functional.linear(rows.flatten(0, 1), weight, bias)
        return (self._drop(output) if dropout else output).unflatten(0, rows.shape[:2])

    def _drop(self, hidden: Tensor) -> Tensor:
        """GELU and its slope are 0 far to the left, so a unit is dropped by pushing it there."""
        if hidden.is_cuda:
            dropped = torch.rand_like(hidden, dtype=torch.float32) < _DROPOUT
            return hidden.add(dropped, alpha=_FAR_LEFT)
        self._silence(hidden.detach().as_strided([hidden.numel()], [1]))
        return hidden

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
