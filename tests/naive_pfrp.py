"""Slow twins for PFRP, written from its description. They import nothing from the package."""

import math

import numpy as np
import torch


def k_medoids(keys, count):
    distance = 1 - keys.astype(float) @ keys.astype(float).T
    medoids = list(np.argsort(distance.sum(axis=1))[:count])
    while True:
        cluster, before = distance[:, medoids].argmin(axis=1), list(medoids)
        for number, medoid in enumerate(before):
            members = np.flatnonzero(cluster == number)
            best = min(members, key=lambda member: distance[member, members].sum())
            if distance[best, members].sum() < distance[medoid, members].sum() - 1e-5:
                medoids[number] = best
        if medoids == before:
            return sorted(medoids)


def dtw(a, b):
    cost = {(-1, -1): 0}
    for i in range(len(a)):
        for j in range(len(b)):
            before = (cost.get(cell, math.inf) for cell in ((i - 1, j), (i, j - 1), (i - 1, j - 1)))
            cost[i, j] = (a[i] - b[j]) ** 2 + min(before)
    return cost[len(a) - 1, len(b) - 1]


def contrastive_loss(codes, futures, times, apart):
    codes, losses = codes / np.linalg.norm(codes, axis=1, keepdims=True), []
    for i in range(len(codes)):
        others = [j for j in range(len(codes)) if abs(times[i] - times[j]) >= apart]
        positive = min(others, key=lambda j: np.linalg.norm(futures[i] - futures[j]))
        odds = {j: math.exp(codes[i] @ codes[j] / 0.05) for j in others}
        losses.append(-math.log(odds[positive] / sum(odds.values())))
    return np.mean(losses)


def fuse(model, past, entries, cosines, normalised):
    """One window's forecast, with the model's own layers."""
    scaled, values = (past - past.mean()) / past.std(), model.values[entries]
    doubt = torch.cat([model.confidence(torch.cat([scaled, value])) for value in values]).sigmoid()
    weights = (cosines * doubt).softmax(dim=0)
    alpha, beta = model.output(scaled).chunk(2)
    retrieved = past.std() * (alpha * (weights @ values) + beta) + past.mean()
    shares = model.fusion(weights if normalised else cosines * doubt).softmax(dim=0)
    return shares[0] * retrieved + shares[1] * model.backbone(past[None])[0]


def raft_future(values, window, memory, horizon, scale, m, training):
    def coarse(first, steps):
        blocks = values[first : first + steps].reshape(-1, scale).mean(axis=1)
        return blocks - blocks[-1]

    allowed = [other for other in memory if not training or abs(other - window) >= 96 + horizon]
    likeness = {o: np.corrcoef(coarse(window, 96), coarse(o, 96))[0, 1] for o in allowed}
    best = sorted(allowed, key=likeness.get)[-m:]
    weights = [math.exp(likeness[other] / 0.1) for other in best]
    return np.average([coarse(other + 96, horizon) for other in best], axis=0, weights=weights)
