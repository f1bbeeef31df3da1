"""The episodes that are listed for a query: filtered by date, and apart from one another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import Any

import numpy as np

from whm_tools.forecasting.model import Present, SeriesModel
from whm_tools.forecasting.outlook import Outlook
from whm_tools.forecasting.retrievers import Search
from whm_tools.forecasting.spans import ticks

OUTCOME_COLUMNS = "rank", "analog_id", "step", "ds", "y", "expected"


@dataclass(frozen=True)
class Episode:
    source: SeriesModel
    window: Outlook  # one row
    score: float

    @property
    def anchor(self) -> int:
        return int(self.window.anchor[0])

    @property
    def expected(self) -> np.ndarray:
        """What the guide expected then, in the source's units."""
        return self.source.fit.in_units(self.window.expected[0] + self.window.past[0, -1])

    @property
    def happened(self) -> np.ndarray:
        return self.source.series.values[self.anchor : self.anchor + self.source.setup.horizon]

    def rows(self, rank: int) -> list[tuple[Any, ...]]:
        """Its part of `outcomes()`, in the order of `OUTCOME_COLUMNS`."""
        series = self.source.series
        steps = zip(
            series.times[self.anchor : self.anchor + len(self.happened)],
            self.happened,
            self.expected,
            strict=True,
        )
        return [(rank, series.name, step, *row) for step, row in enumerate(steps, start=1)]


@dataclass(frozen=True)
class Found:
    """One series' present, and the episodes for it, best first."""

    model: SeriesModel
    present: Present
    episodes: list[Episode]

    @property
    def overlapping(self) -> bool:
        """Whether one's outcome shares rows with another's past, or with the present's."""
        choices = self.model.fit.choices
        places = [(one.source, one.anchor) for one in self.episodes]
        places.append((self.model, len(self.model.series.values)))
        return any(
            source is other and abs(anchor - theirs) < choices.lookback + choices.horizon
            for (source, anchor), (other, theirs) in combinations(places, 2)
        )


@dataclass(frozen=True)
class Dates:
    """Spans of ticks, as `spans` gives them."""

    include: np.ndarray
    exclude: np.ndarray

    def __bool__(self) -> bool:
        return bool(len(self.include) or len(self.exclude))

    def allow(self, model: SeriesModel, anchors: np.ndarray) -> np.ndarray:
        """An episode touches no excluded span, and lies within an included one.

        A span shorter than two episodes, such as one day, takes those whose outcomes meet it.
        """
        tick, choices = ticks(model.series.times), model.fit.choices
        first, turn = tick[anchors - choices.lookback], tick[anchors]
        last = tick[anchors + choices.horizon - 1]
        allowed = np.full(len(anchors), not len(self.include))
        for start, end in self.include:
            within, meets = (start <= first) & (last <= end), (turn <= end) & (start <= last)
            allowed |= np.where(end - start >= 2 * (last - first), within, meets)
        for start, end in self.exclude:
            allowed &= (last < start) | (end < first)
        return allowed


def episode_finder(
    models: Iterable[SeriesModel], scope: str, dates: Dates, k: int, spacing: int | None
) -> Callable[[SeriesModel, Present], Found]:
    """Across series, those with the same look-back and cycle share a memory, which is made once."""
    kin: dict[tuple[int, int], list[SeriesModel]] = {}
    for model in models:
        kin.setdefault((model.fit.choices.lookback, model.fit.choices.cycle), []).append(model)
    searches: dict[tuple[int, int, int], Search] = {}

    def find(model: SeriesModel, present: Present) -> Found:
        choices, query = model.fit.choices, present.query
        if scope == "same":
            sources, search = [model], _own_search(model, present, dates)
        else:
            sources, key = (
                kin[choices.lookback, choices.cycle],
                (choices.lookback, choices.cycle, int(query.phase[0])),
            )
            if key not in searches:
                searches[key] = _shared_search(sources, key[-1], dates)
            search, query = searches[key], replace(query, channel=np.array([sources.index(model)]))
        return Found(model, present, _pick(search, query, sources, k, spacing or choices.spacing))

    return find


def _own_search(model: SeriesModel, present: Present, dates: Dates) -> Search:
    search = present.forecasting.search
    if not dates:
        return search
    memory = search.memory[dates.allow(model, search.memory.anchor)]
    return Search(memory, model.fit, model.setup.retriever, by_level=model.fit.level_matters)


def _shared_search(models: Sequence[SeriesModel], phase: int, dates: Dates) -> Search:
    """Levels mean nothing across series, so shape is matched."""
    parts = []
    for number, model in enumerate(models):
        memory = model.memory(phase)
        memory = memory[dates.allow(model, memory.anchor)] if dates else memory
        parts.append(replace(memory, channel=np.full(len(memory), number)))
    names = [field.name for field in fields(Outlook)]
    joined = Outlook(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})
    return Search(joined, models[0].fit, models[0].setup.retriever, by_level=False)


def _pick(
    search: Search, query: Outlook, sources: Sequence[SeriesModel], k: int, spacing: int
) -> list[Episode]:
    """The best k that lie `spacing` rows from one another, and from the query, in each series."""
    if not search.available(query):
        return []
    depth = 8 * (k + 1)
    while True:
        pool, memory = search.best(query, depth), search.memory
        taken, episodes = {int(query.channel[0]): [int(query.anchor[0])]}, []
        for row, score in zip(pool.index[0], search.closeness(pool)[0], strict=True):
            channel, anchor = int(memory.channel[row]), int(memory.anchor[row])
            if all(abs(anchor - other) >= spacing for other in taken.setdefault(channel, [])):
                taken[channel].append(anchor)
                episodes.append(Episode(sources[channel], memory[row : row + 1], float(score)))
            if len(episodes) == k:
                return episodes
        if pool.index.shape[1] < depth:
            return episodes
        depth *= 8
