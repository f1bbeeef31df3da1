"""Slow twins of the fast routines, in loops that can be checked by eye.

They follow the paper's and the protocol's words, and import nothing from `whm_core`.
"""

import math
import statistics

import numpy as np
import torch


def top(scores, count):
    return sorted(range(len(scores)), key=lambda i: (-scores[i], i))[:count]


def distance(a, b):
    return sum((float(x) - float(y)) ** 2 for x, y in zip(a, b, strict=True)) / len(a)


def cosine(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return a @ b / max(math.hypot(*a), 1e-8) / max(math.hypot(*b), 1e-8)


def pearson(a, b):
    return cosine(np.subtract(a, statistics.fmean(a)), np.subtract(b, statistics.fmean(b)))


def anchored_l2(a, b):
    return -distance(a - a[-1], b - b[-1])


def spectral(a, b):
    def spectrum(x):
        turns = np.arange(len(x)) / len(x)
        bins = range(1, len(x) // 2 + 1)
        return [math.log(1 + abs(np.sum(x * np.exp(-2j * np.pi * f * turns)))) for f in bins]

    return cosine(spectrum(a), spectrum(b))


def window_sets(values, lookback, horizon, stride):
    """The six uncapped sets, as lists of (channel, anchor, past, future)."""
    rows, channels = values.shape
    a, b = int(0.7 * rows), int(0.8 * rows)
    i = int(0.6 * a)
    sets = [[] for _ in range(6)]
    for channel in range(channels):
        x = (values[:, channel] - values[:a, channel].mean()) / values[:a, channel].std()
        for t in range(lookback, rows - horizon + 1, stride):
            past, e = x[t - lookback : t], t + horizon - 1
            member = [e < i, t >= i and e < a, e < a, t >= a and e < b, e < b, t >= b]
            for j in range(6):
                if member[j] and statistics.pstdev(past) >= 1e-5:
                    sets[j].append((channel, t, past, x[t : t + horizon] - x[t - 1]))
    return sets


def context(past):
    past = [float(x) for x in past]
    short = past[-max(8, len(past) // 4) :]
    m, sigma = statistics.fmean(past), statistics.pstdev(past) + 1e-8

    def volatility(x):
        return statistics.pstdev(x[n + 1] - x[n] for n in range(len(x) - 1)) + 1e-8

    grid = [-1 + 2 * n / (len(past) - 1) for n in range(len(past))]
    return [
        (past[-1] - m) / sigma,
        (statistics.fmean(short) - m) / sigma,
        (past[-1] - short[0]) / sigma,
        (past[-1] - past[0]) / sigma,
        volatility(short) / volatility(past),
        statistics.linear_regression(grid, past).slope / sigma,
        statistics.correlation(past[:-1], past[1:]),
    ]


def candidates(queries, q, memory, same_channel=True):
    return [
        i
        for i in range(len(memory.anchor))
        if memory.end[i] < queries.time[q]
        and (not same_channel or memory.channel[i] == queries.channel[q])
    ]


def best(candidates, score, count):
    return sorted(candidates, key=lambda i: (-score(i), i))[:count]


def ndcg(distances, places):
    mean, spread = statistics.fmean(distances), statistics.pstdev(distances) + 1e-6
    gains = [math.exp(-(d - mean) / spread / 0.5) for d in distances]

    def discounted(ranked):
        return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(ranked, start=1))

    return discounted(gains[p] for p in places) / discounted(sorted(gains)[::-1][: len(places)])


def crps(draws, truth):
    spread = statistics.fmean(abs(a - b) for a in draws for b in draws)
    return statistics.fmean(abs(a - truth) for a in draws) - spread / 2


def pinball(draws, truth):
    losses = []
    for level in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
        q = np.quantile(draws, level, method="weibull")
        losses.append(2 * (level * (truth - q) if truth > q else (1 - level) * (q - truth)))
    return statistics.fmean(losses)


def reranker(weights, similarity, query, candidate, masks=(1, 1)):
    """Equations 4 and 5 for one pair. A mask multiplies a hidden layer, as dropout does."""
    gap = query - candidate[: len(query)]
    x = torch.cat([similarity[None], query, candidate, gap, gap.abs()])

    def gelu(h):
        return h * (1 + torch.erf(h / math.sqrt(2))) / 2

    h = weights["network.0.weight"] @ x + weights["network.0.bias"]
    h = (h - h.mean()) / torch.sqrt(h.var(correction=0) + 1e-5)
    h = gelu(h * weights["network.1.weight"] + weights["network.1.bias"]) * masks[0]
    h = gelu(weights["network.4.weight"] @ h + weights["network.4.bias"]) * masks[1]
    output = weights["network.7.weight"][0] @ h + weights["network.7.bias"][0]
    return similarity + torch.log(1 + torch.exp(weights["scale"])) * output


def listwise_loss(scores, distances):
    mean, spread = statistics.fmean(distances), max(statistics.pstdev(distances), 1e-6)
    weights = [math.exp(-(d - mean) / spread / 0.5) for d in distances]
    total = torch.log(sum(torch.exp(score) for score in scores))
    return -sum(w / sum(weights) * (s - total) for w, s in zip(weights, scores, strict=True))


def stationarity(values, lookback, train_end):
    terms = []
    for t in range(lookback, train_end):
        pasts = [np.asarray(channel[t - lookback : t], float) for channel in values]
        sigma = statistics.fmean(np.std(past, ddof=1) for past in pasts)
        for statistic in (np.mean, lambda part: np.std(part, ddof=1)):
            v = [np.std([statistic(part) for part in np.split(p, 6)], ddof=1) for p in pasts]
            terms.append(1 - min(1, statistics.fmean(v) / (sigma + 1e-8)))
    return statistics.fmean(terms)


def saraf(similarity, relevance, draws):
    chosen = [0]
    for draw in draws:
        left = [i for i in range(len(similarity)) if i not in chosen]
        weights = []
        for i in left:
            redundancy = max(1 - abs(similarity[i] - similarity[j]) for j in chosen)
            weights.append(
                math.exp((relevance * similarity[i] - (1 - relevance) * redundancy) / 0.1)
            )
        running = np.cumsum(weights) / sum(weights)
        chosen.append(next(i for i, total in zip(left, running, strict=True) if total > draw))
    return chosen


def block_means(differences, block, starts):
    """The mean of each replicate, given the starts of its blocks."""
    means = []
    for replicate in starts:
        sample = [x for start in replicate for x in differences[start : start + block]]
        means.append(statistics.fmean(sample[: len(differences)]))
    return means


def stock_context(stock, spy, vix):
    """The finance study's 16 features, from log prices that end today."""

    def features(p, deviation):
        def volatility(days):
            return math.sqrt(252) * deviation(p[-n] - p[-n - 1] for n in range(1, days + 1))

        momentum = [p[-1] - p[-1 - days] for days in (5, 20, 60)]
        return *momentum, volatility(20), volatility(5) / volatility(20), p[-1] - max(p[-60:])

    own, market = features(stock, statistics.pstdev), features(spy, statistics.stdev)
    trend = max(-10, min(10, market[1] / (market[3] * math.sqrt(20 / 252))))
    fear = vix[-1], vix[-1] - vix[-6], vix[-1] - vix[-21]
    return [*own[:2], *own[3:], own[1] - market[1], *market, trend, *fear]


def weighted_crps(weights, offers, truth):
    pairs = list(zip(weights, offers, strict=True))
    miss = sum(w * abs(y - truth) for w, y in pairs)
    return miss - sum(w * v * abs(y - z) for w, y in pairs for v, z in pairs) / 2


def weighted_quantile(weights, offers, level):
    """The mean offer over one effective draw of the weight, laid end to end in rising order."""
    draw = sum(w * w for w in weights)
    start = min(max(level * (1 + draw) - draw, 0), 1 - draw)
    total, below = 0, 0
    for y, w in sorted(zip(offers, weights, strict=True)):
        total += y * max(0, min(below + w, start + draw) - max(below, start))
        below += w
    return total / draw
