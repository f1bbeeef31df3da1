"""From queries to forecasts: the candidates, their weights, and the quantiles that they make."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from whm_core.guidance.relevance import closeness, weighted_quantiles
from whm_core.protocol.windows import admissible
from whm_tools.forecasting.model import ByWindow, Encoded, History, Model
from whm_tools.forecasting.timeline import Timeline, is_whole
from whm_tools.reading.clock import DAY

_TAIL = np.array([0.001, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4])
LEVELS = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])  # at which quantiles are kept
MEDIAN = len(_TAIL)
PATHS = 100
UNUSUAL = 0.95  # a query with a novelty this high has no close precedent
_CANDIDATE_STEPS = 100_000  # in one memory
_WEIGHTS_AT_ONCE = 1 << 19
_DRIFT_RUNS = np.array([2, 3, 6])
_OTHER_SLOT, _OTHER_SERIES = 3, 0.5  # what each adds to the squared distance between two windows
_ALIGNED = 400  # how much likelier a window at the query's point of the cycle is to be a candidate
# The periods that it takes to tell a surprise's size, its shape, and that the guide is off.
_FOR_SIZE, _FOR_SHAPE, _FOR_MEDIAN = 2, 15, 50
_NEVER = -1e4  # the log weight of a candidate that may not be used

normal_scores = np.vectorize(NormalDist().inv_cdf, otypes=[float])
SCORES = normal_scores(LEVELS)
_PLAIN = SCORES * (1 + 0.12 * SCORES**2)  # a surprise's quantiles, where no episode tells of them
# Just after a break in level, the nearest episode is that break, which must not be forecast again.
# So episodes move the median by 1.5 spreads at most, though they may stretch either tail freely.
_LEAST = np.where(LEVELS < 0.5, -np.inf, np.minimum(_PLAIN - 1.5, 0))

Spans = tuple[tuple[int, int], ...]
# "relevance", "equal", or a function that gives a round's (queries, candidates) weights.
Pick = str | Callable[["Round"], np.ndarray]


@dataclass(frozen=True)
class Search:
    """Which windows may be episodes, and what weighs them."""

    retriever: Any = "relevance"
    scope: Literal["same", "cross"] = "cross"
    include: Spans = ()
    exclude: Spans = ()


@dataclass(frozen=True)
class Round:
    """Queries that share their candidates. Both are rising anchors."""

    queries: np.ndarray
    candidates: np.ndarray

    @property
    def anchors(self) -> np.ndarray:
        return np.concatenate([self.queries, self.candidates])


@dataclass(frozen=True, kw_only=True)
class Forecast(ByWindow):
    """A row for each query, in the user's units."""

    quantiles: np.ndarray  # (queries, steps, LEVELS), before any floor or rounding
    guide: np.ndarray  # (queries, steps)
    equal_weights: np.ndarray  # the quantiles, if every candidate counted the same
    ranks: np.ndarray  # (queries, PATHS, steps): the order of whole episodes at each step
    floor: np.ndarray
    grain: np.ndarray
    rests_on: np.ndarray  # the effective number of episodes
    periods: np.ndarray  # how many separate horizons the candidates span
    novelty: np.ndarray  # the share of recent windows that had closer precedents
    unfinished: np.ndarray
    backbone: np.ndarray  # (queries, steps): its own median; empty if there is none

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """In order of anchor."""
        whole = super().joined(parts)
        return whole[np.argsort(whole.anchor, kind="stable")]

    def at(self, levels: np.ndarray) -> np.ndarray:
        """(queries, steps, levels). A normal score is interpolated, or carried on in the tails."""
        return self.finished(self.quantiles @ interpolation(levels))

    def finished(self, values: np.ndarray, whole: bool = False) -> np.ndarray:
        """No lower than the floor. Where a series is in whole units, less than half of one is none.

        Only what must be `whole` is rounded further, as a rounded bound would cover too much.
        """
        shape = -1, *[1] * (values.ndim - 1)
        if (grain := self.grain.reshape(shape)).any():
            rounded = np.rint(values / (grain + (grain == 0))) * grain
            values = np.where((grain > 0) & (whole | (rounded == 0)), rounded, values)
        return np.maximum(values, self.floor.reshape(shape)) + 0

    def paths(self) -> np.ndarray:
        """(queries, PATHS, steps): each step's quantiles, in the order that whole episodes had."""
        ordered = self.quantiles @ interpolation((np.arange(PATHS) + 0.5) / PATHS)
        ordered = self.finished(ordered, whole=True).transpose(0, 2, 1)
        return np.take_along_axis(ordered, self.ranks, axis=1)

    def peak_and_total(self, levels: np.ndarray) -> np.ndarray:
        """(queries, 2, levels), over the paths."""
        parts = []
        for start in range(0, len(self.anchor), 256):
            paths = self[start : start + 256].paths()
            both = np.stack([paths.max(axis=2), paths.sum(axis=2)], axis=1)
            parts.append(np.quantile(both, levels, axis=2, method="weibull").transpose(1, 2, 0))
        return np.concatenate(parts)


def interpolation(levels: np.ndarray, known: np.ndarray = LEVELS) -> np.ndarray:
    """(known, levels): what turns quantiles at the known levels into those at others."""
    scores, theirs = normal_scores(levels), normal_scores(known)
    above = theirs.searchsorted(scores).clip(1, len(known) - 1)
    share = (scores - theirs[above - 1]) / (theirs[above] - theirs[above - 1])
    each = np.eye(len(known))
    return each[:, above - 1] * (1 - share.round(12)) + each[:, above] * share.round(12)


class Memory:
    """The windows of a history, each encoded when it is first needed."""

    def __init__(self, model: Model, history: History, earlier: "Memory | None" = None) -> None:
        """An `earlier` memory of the same series, whose rows this one continues, saves work."""
        self.model, self.history, self.timeline = model, history, history.timeline
        self._encoded: Encoded | None = None
        if earlier and (kept := earlier._encoded):
            then = earlier.timeline
            kept = kept[kept.anchor + then.horizon <= then.now[then.series[kept.anchor]]]
            anchor = self.timeline.first[then.series[kept.anchor]] + then.age(kept.anchor)
            self._encoded = replace(kept, anchor=anchor)

    def rounds(self, queries: np.ndarray, standing: np.ndarray, search: Search) -> Iterator[Round]:
        """`standing` is each series' anchor at the time. No later row has a say."""
        timeline, history, horizon = self.timeline, self.history, self.timeline.horizon
        allowed = self._whole & (history.age >= history.earliest(standing))
        allowed &= (
            history.age + horizon <= (standing - timeline.first).astype("i4")[timeline.series]
        )
        if search.include or search.exclude:
            allowed &= self._within(search)
        size = int(np.clip(_CANDIDATE_STEPS // horizon, 256, 4096))
        size = min(size, max(512, 3 * 10**8 // horizon // timeline.traits.fitted))

        def sample(count: int, rows: slice, among: np.ndarray) -> np.ndarray:
            return history.sample(count, standing, allowed=among, aligned=_ALIGNED, among=rows)

        if search.scope == "same":
            size = max(64, min(size, 8 * size // timeline.traits.fitted))
            for own in np.split(queries, np.flatnonzero(np.diff(timeline.series[queries])) + 1):
                rows = slice(timeline.first[timeline.series[own[0]]], own[-1])
                yield Round(own, sample(size, rows, allowed[rows]))
            return
        # A series that ends long before the others needs a memory from before its own end.
        while len(queries):
            time = timeline.query_time(queries)
            allowed[:-horizon] &= admissible(time.max(), timeline.time[horizon - 1 : -1])
            candidates = sample(size, slice(0, None), allowed)
            served = 3 * np.sort(timeline.end_time(candidates)).searchsorted(time) >= len(
                candidates
            )
            yield Round(queries[served], candidates)
            queries = queries[~served]

    def weigh(self, rounds: Iterable[Round], pick: Pick) -> Iterator["Weighed"]:
        """The rounds' queries, a few at a time, with their candidates' weights."""
        for batch in _batches(rounds, self.timeline.horizon):
            encoded = self.encode(np.concatenate([one.anchors for one in batch]))
            for one in batch:
                queries, candidates = (
                    encoded[encoded.anchor.searchsorted(some)]
                    for some in (one.queries, one.candidates)
                )
                pool = Candidates(self.timeline, candidates)
                picked = pick(one) if callable(pick) else None
                size = 1 + _WEIGHTS_AT_ONCE // max(1, candidates.surprise.size)
                for rows in (slice(start, start + size) for start in range(0, len(queries), size)):
                    how = pick if picked is None else picked[rows]
                    yield Weighed(self, queries[rows], pool, how)

    def drift(self, queries: np.ndarray) -> np.ndarray:
        """How far the latest readings have run above their forecasts, as a normal score.

        Each of the latest few days or steps is judged by the forecast made just before it. The
        score is the most extreme over runs of them, against the surprises of the latest memory.
        """
        timeline, memory = self.timeline, self._encoded
        hourly = np.median(timeline.step) < DAY
        steps = min(timeline.horizon, int(np.median(timeline.cycles[:, 0]))) if hourly else 1
        anchor = queries[:, None] - steps * np.arange(1, _DRIFT_RUNS[-1] + 1)
        known = timeline.age(queries) > 2 * steps * _DRIFT_RUNS[-1]
        drift = np.zeros(len(queries))
        if memory is None or not known.any():
            return drift
        recent = self.model.encode(self.history, np.unique(anchor[known]), steps)
        usual, lately = (
            np.nan_to_num(one.surprise[:, :steps]).mean(axis=1) for one in (memory, recent)
        )
        usual, lately = np.sort(usual), lately[recent.anchor.searchsorted(anchor[known])]
        rank = (usual.searchsorted(lately) + usual.searchsorted(lately, "right") + 1) / 2
        scores = torch.special.ndtri(torch.as_tensor(rank / (len(usual) + 1))).numpy()
        runs = scores.cumsum(axis=1)[:, _DRIFT_RUNS - 1] / np.sqrt(_DRIFT_RUNS)
        drift[known] = runs[np.arange(len(runs)), np.abs(runs).argmax(axis=1)]
        return drift

    def encode(self, anchors: np.ndarray) -> Encoded:
        """In order, each once. The latest that were asked for are kept."""
        anchors, kept = np.unique(anchors), self._encoded
        parts = [] if kept is None else [kept[np.isin(kept.anchor, anchors)]]
        if len(new := np.setdiff1d(anchors, parts[0].anchor if parts else [], True)):
            parts.append(self.model.encode(self.history, new, self.timeline.horizon))
        encoded = Encoded.joined(parts)
        self._encoded = encoded[np.argsort(encoded.anchor)]
        return self._encoded

    def in_units(self, values: np.ndarray, windows: Encoded) -> np.ndarray:
        """(windows, steps, ...) values with their effects put back, in the user's units."""
        timeline, effects, values = self.timeline, self.history.effects, values.astype(float)
        if effects.exist:
            more = [1] * (values.ndim - 2)
            number = timeline.number[timeline.series[windows.anchor]].reshape(-1, 1, *more)
            values = effects.applied(
                values, windows.effect.reshape(*windows.effect.shape, *more), number
            )
        return timeline.in_units(values, windows.anchor)

    @cached_property
    def _whole(self) -> np.ndarray:
        """Whether each row, as an anchor, has readings for half of its future."""
        return 2 * self.history.in_future(~np.isnan(self.timeline.values)) >= self.timeline.horizon

    def _within(self, search: Search) -> np.ndarray:
        """An episode touches no excluded span, and lies within an included one.

        A span shorter than two episodes, such as one day, takes those whose outcomes meet it.
        """
        timeline, anchor = self.timeline, np.arange(len(self.timeline.wall))
        first = timeline.wall[anchor - np.minimum(self.history.age, timeline.traits.lookback)]
        last = timeline.wall[np.minimum(anchor + timeline.horizon, len(anchor)) - 1]
        allowed = np.full(len(anchor), not search.include)
        for start, end in search.include:
            within, meets = (
                (start <= first) & (last <= end),
                (timeline.wall <= end) & (start <= last),
            )
            allowed |= np.where(end - start >= 2 * (last - first), within, meets)
        for start, end in search.exclude:
            allowed &= (last < start) | (end < first)
        return allowed


def _batches(rounds: Iterable[Round], horizon: int) -> Iterator[list[Round]]:
    """As many rounds as can have their windows encoded together."""
    batch: list[Round] = []
    windows: set[int] = set()
    for one in rounds:
        batch.append(one)
        windows.update(one.anchors.tolist())
        if len(windows) * horizon > 8 * _CANDIDATE_STEPS:
            yield batch
            batch, windows = [], set()
    if batch:
        yield batch


class Candidates:
    """One round's, made ready for its queries."""

    def __init__(self, timeline: Timeline, windows: Encoded) -> None:
        self.timeline, self.windows, self.end = timeline, windows, timeline.end_time(windows.anchor)
        surprise = torch.as_tensor(windows.surprise.T)
        self.missing = surprise.isnan()  # (steps, candidates)
        self.offers, self.order = surprise.nan_to_num().contiguous().sort(stable=True)
        self.keys = torch.as_tensor(windows.key).transpose(0, 1).contiguous()
        stretch = timeline.series[windows.anchor].astype(np.int64) << 32
        stretch += timeline.age(windows.anchor) // timeline.horizon
        # Windows within one horizon of a series share their outcomes, and count as one period.
        self.periods = np.flatnonzero(np.diff(stretch, prepend=-1))
        self.flat = self._moves(windows) == 0

    def moving(self, queries: Encoded) -> np.ndarray:
        """Whether each changed at most steps. Then a flat spell is no precedent for it."""
        return self._moves(queries) > 0.5

    def _moves(self, windows: Encoded) -> np.ndarray:
        """The share of each past's steps at which it changed. It is NaN where none are known."""
        changes = np.abs(np.diff(self.timeline.past(windows.anchor, self.timeline.values)))
        known = np.isfinite(changes).sum(axis=1)
        return (changes > 0).sum(axis=1) / np.where(known, known, np.nan)

    def distances(self, queries: Encoded) -> Tensor:
        """(queries, candidates): how unlike they would look. It is infinite if inadmissible."""
        timeline, theirs = self.timeline, self.windows.anchor
        own, outlines = torch.as_tensor(queries.outline), torch.as_tensor(self.windows.outline)
        gaps = (own.square().sum(dim=1, keepdim=True) - closeness(own, outlines)).numpy().clip(0)
        for gap, kind in ((_OTHER_SLOT, timeline.slots[:, 0]), (_OTHER_SERIES, timeline.series)):
            gaps += np.float32(gap) * (kind[queries.anchor, None] != kind[theirs])
        settled = timeline.query_time(queries.anchor - queries.unfinished)
        gaps[~admissible(settled[:, None], self.end)] = np.inf
        gaps[np.ix_(self.moving(queries), self.flat)] = np.inf
        return torch.as_tensor(gaps)

    def quantiles(self, weights: Tensor) -> np.ndarray:
        """(queries, steps, LEVELS) of the surprise. Past the last episode, a tail is carried on."""
        weights = weights.gather(-1, self.order[:, None].expand_as(weights))
        count = 1 / torch.linalg.vector_norm(weights, dim=-1, keepdim=True).square()
        reach = (2 / (count + 1)).clamp(max=0.25)
        levels = torch.as_tensor(LEVELS, dtype=torch.float32).clamp(reach, 1 - reach)
        found = weighted_quantiles(weights, self.offers, levels)
        scores, middle = torch.special.ndtri(levels), found[..., MEDIAN, None]
        further = (torch.as_tensor(_PLAIN) / (scores * (1 + 0.12 * scores**2))).nan_to_num(1, 1, 1)
        found = (middle + (found - middle) * further).cummax(dim=-1).values
        return found.transpose(0, 1).numpy().clip(_LEAST, -_LEAST[::-1])

    @cached_property
    def equal_quantiles(self) -> np.ndarray:
        """Of all the candidates, and of those that are not flat."""
        barred = self.missing[:, None] | torch.as_tensor(np.outer([False, True], self.flat))
        return self.quantiles((_NEVER * barred).softmax(dim=-1))

    @cached_property
    def zeros(self) -> tuple[np.ndarray, np.ndarray]:
        """Which outcomes were zero, and the chance of that, for windows of mostly zero sales."""
        timeline, anchor = self.timeline, self.windows.anchor
        share = (timeline.past(anchor, timeline.values) == 0).mean(axis=1)
        counted = timeline.traits.grain[timeline.number[timeline.series[anchor]]] > 0
        return timeline.values[timeline.future(anchor)] == 0, share.clip(0, 0.95) * (
            counted & (share > 0.25)
        )

    @cached_property
    def usual_gaps(self) -> np.ndarray:
        """In rising order: how far the nearest precedents were, for some recent windows."""
        recent = np.argsort(self.end, kind="stable")[len(self.end) // 2 :]
        gaps = _nearest(self.distances(self.windows[recent[:: 1 + len(recent) // 80]]))
        return np.sort(gaps[np.isfinite(gaps)])


def _nearest(distances: Tensor) -> np.ndarray:
    return distances.topk(min(3, distances.shape[1]), largest=False).values.mean(dim=1).numpy()


class Weighed:
    """Some queries, and what each candidate weighs at each step."""

    def __init__(self, memory: Memory, queries: Encoded, pool: Candidates, how: Any) -> None:
        """`how` is "relevance", "equal", or the weights that a retriever gave."""
        self.memory, self.queries, self.pool = memory, queries, pool
        self.distances = distances = pool.distances(queries)
        self.usable = distances.isfinite()
        given = torch.ones(1) if isinstance(how, str) else torch.as_tensor(how, dtype=torch.float32)
        self.usable &= given > 0
        logits = torch.where(self.usable, given.log(), _NEVER) + _NEVER * pool.missing[:, None]
        if isinstance(how, str) and how == "relevance" and len(pool.windows):
            # Relevance is learnt step by step. A heavy-tailed kernel also asks the whole window to
            # look alike, by which the first episodes are ones that a reader would accept.
            near = min(len(pool.windows), max(8, len(pool.windows) // 32))
            reach = distances.kthvalue(near).values[:, None].nan_to_num(posinf=1e3) + 0.1
            logits -= 4 * (distances.nan_to_num(posinf=0) / reach).log1p()
            logits += closeness(torch.as_tensor(queries.key).transpose(0, 1), pool.keys)
        self.weights = logits.softmax(dim=-1)  # (steps, queries, candidates)

    @cached_property
    def shares(self) -> np.ndarray:
        """(queries, candidates): the share of the forecast that each window carries."""
        return (self.weights.mean(dim=0) * self.usable).numpy()

    @property
    def rests_on(self) -> np.ndarray:
        return _effective_number(self.shares)

    def forecast(self) -> Forecast:
        memory, queries, pool, timeline = self.memory, self.queries, self.pool, self.memory.timeline
        steps, none = np.arange(timeline.horizon), np.zeros(len(queries))
        weighted = equal = _PLAIN[None, None]
        periods, weighty, novelty, shapes = none, none, none, np.zeros(1)
        if len(pool.windows):
            weighted = pool.quantiles(self.weights)
            equal = pool.equal_quantiles[pool.moving(queries).astype(int)]
            periods = self.distances.isfinite().numpy()[:, pool.periods].sum(axis=1)
            weighty = _effective_number(np.add.reduceat(self.shares, pool.periods, axis=1))
            shapes = self._shapes()
            usual = pool.usual_gaps
            novelty = usual.searchsorted(_nearest(self.distances)) / max(len(usual), 20)

        guessed = 1 + (3 + 1.5 * np.sqrt(1 + steps[:, None])) / queries.readings[:, None, None]
        found = (equal[..., -5, None] - equal[..., 4, None]) / (2 * _PLAIN[-5])
        equal = _as_far_as_known(
            equal, _PLAIN * _between(found, guessed, periods, _FOR_SIZE), periods
        )
        weighted = _as_far_as_known(weighted, equal, weighty)

        def in_units(surprise: np.ndarray) -> np.ndarray:
            # Cross-fitting flatters a short history, whose blocks are neighbours.
            surprise = surprise + (surprise - surprise[..., MEDIAN, None]) / (
                memory.model.periods + 3
            )
            values = queries.centre[..., None] + queries.spread[..., None] * surprise
            return memory.in_units(values, queries)

        noise = np.random.default_rng(0).normal(size=(2, PATHS, len(steps)))
        noise = noise[0] + noise[1].cumsum(axis=1) / np.sqrt(1 + steps)
        order = _between(shapes, noise, weighty, _FOR_SIZE).argsort(axis=1)
        ranks = np.empty(order.shape, np.uint8)
        np.put_along_axis(ranks, order, np.arange(PATHS)[:, None], axis=1)
        grain = timeline.traits.grain[timeline.number[timeline.series[queries.anchor]]]
        latest = timeline.in_units(timeline.past(queries.anchor, timeline.values), queries.anchor)
        whole = is_whole(np.nan_to_num(latest) / (grain + (grain == 0))[:, None]).all(axis=1)
        return Forecast(
            anchor=queries.anchor,
            quantiles=in_units(weighted),
            guide=memory.in_units(queries.centre, queries),
            equal_weights=in_units(equal),
            ranks=ranks,
            floor=none,  # `Present` lowers it for a series that has been negative
            grain=grain * whole,
            rests_on=self.rests_on,
            periods=periods,
            novelty=novelty,
            unfinished=queries.unfinished,
            backbone=np.empty((len(queries), 0)),
        )

    def _shapes(self) -> np.ndarray:
        """(queries, PATHS, steps): how high episodes came out, each about as often as it weighs.

        In rare sales, a zero says only that the outcome was among the lower ones. Ranked by its
        surprise, one quiet episode would be high at every step, and totals far too spread.
        """
        places = ((torch.arange(PATHS) + 0.5) / PATHS).expand(len(self.queries), -1).contiguous()
        found = torch.searchsorted(torch.as_tensor(self.shares).cumsum(dim=1), places)
        drawn = found.clamp(max=len(self.pool.windows) - 1).numpy()
        shapes, (none, chance) = np.nan_to_num(self.pool.windows.surprise[drawn]), self.pool.zeros
        if (rare := chance[drawn] > 0).any():
            chance, anywhere = (
                chance[drawn, None],
                np.random.default_rng(1).random(shapes.shape[1:]),
            )
            level = np.where(none[drawn], chance * anywhere, chance + (1 - chance) * anywhere)
            scores = torch.special.ndtri(torch.as_tensor(level.clip(1e-3, 1 - 1e-3))).numpy()
            shapes = np.where(rare[..., None], scores, shapes)
        return shapes


def _effective_number(weights: np.ndarray) -> np.ndarray:
    return weights.sum(axis=1) ** 2 / (np.square(weights).sum(axis=1) + 1e-30)


def _between(found: np.ndarray, prior: np.ndarray, periods: np.ndarray, half: float) -> np.ndarray:
    """What was found counts for half when it rests on `half` periods, and for more with more."""
    return prior + (periods / (periods + half))[:, None, None] * (found - prior)


def _as_far_as_known(found: np.ndarray, prior: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Quantiles that lean on a prior's median and shape, if few periods tell of their own."""
    medians = found[..., MEDIAN, None], prior[..., MEDIAN, None]
    shape = _between(found - medians[0], prior - medians[1], periods, _FOR_SHAPE)
    return _between(*medians, periods, _FOR_MEDIAN) + shape
