"""The baseline: the paper's reranker trained the obvious way, in eager float32 on every core."""

import math

import torch
from torch import Tensor, nn

from whm_core.protocol.retriever import History, Phase
from whm_core.retrieval.pattern import pattern_pool
from whm_core.training import Schedule


class PlainReranker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *(nn.Linear(29, 128), nn.LayerNorm(128), nn.GELU(), nn.Dropout(0.1)),
            *(nn.Linear(128, 64), nn.GELU(), nn.Dropout(0.1), nn.Linear(64, 1)),
        )
        self.scale = nn.Parameter(torch.tensor(math.log(math.expm1(0.1))))

    def forward(self, similarity: Tensor, query: Tensor, candidate: Tensor) -> Tensor:
        query = query[:, None].expand_as(candidate)
        pair = [
            similarity[..., None],
            query,
            candidate,
            query - candidate,
            (query - candidate).abs(),
        ]
        residual = self.residual(torch.cat(pair, dim=2)).squeeze(2)
        return similarity + nn.functional.softplus(self.scale) * residual


class PlainPhase:
    def __init__(self, phase: Phase, history: History) -> None:
        pool = pattern_pool(phase.queries, phase.memory, history.settings)
        self.index, self.similarity = torch.tensor(pool.index).long(), torch.tensor(pool.score)
        self.context = [torch.tensor(w.context) for w in (phase.queries, phase.memory)]
        self.future = [torch.tensor(w.future) for w in (phase.queries, phase.memory)]

    def scores_and_distances(self, model: PlainReranker, rows: Tensor) -> tuple[Tensor, Tensor]:
        index = self.index[rows]
        scores = model(self.similarity[rows], self.context[0][rows], self.context[1][index])
        return scores, (self.future[0][rows, None] - self.future[1][index]).square().mean(dim=2)


def train_plainly(history: History, schedule: Schedule, seed: int) -> int:
    """Run both phases, and return the epoch count that the first selected."""
    training, validation = (PlainPhase(p, history) for p in (history.train, history.validation))

    def start() -> tuple[PlainReranker, torch.optim.AdamW]:
        torch.manual_seed(seed)
        model = PlainReranker()
        rate, decay = schedule.learning_rate, schedule.weight_decay
        return model, torch.optim.AdamW(model.parameters(), rate, weight_decay=decay)

    def one_pass(phase: PlainPhase) -> None:
        model.train()
        for rows in torch.randperm(len(phase.index)).split(schedule.batch_size):
            scores, d = phase.scores_and_distances(model, rows)
            z = (d - d.mean(1, keepdim=True)) / d.std(1, correction=0, keepdim=True).clamp(min=1e-6)
            loss = -((-z / 0.5).softmax(1) * scores.log_softmax(1)).sum(1).mean()
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), schedule.max_gradient_norm)
            optimiser.step()

    @torch.no_grad()
    def validation_error() -> float:
        model.eval()
        total = 0.0
        for rows in torch.arange(len(validation.index)).split(schedule.batch_size):
            scores, d = validation.scores_and_distances(model, rows)
            total += d.gather(1, scores.topk(history.settings.k).indices).mean(1).sum().item()
        return total / len(validation.index)

    model, optimiser = start()
    best_error, best_epoch = math.inf, 0
    for epoch in range(1, schedule.max_epochs + 1):
        one_pass(training)
        if (error := validation_error()) < best_error - schedule.min_gain:
            best_error, best_epoch = error, epoch
        elif epoch - best_epoch >= schedule.patience:
            break
    model, optimiser = start()
    for _ in range(best_epoch):
        one_pass(training)
        one_pass(validation)
    return best_epoch
