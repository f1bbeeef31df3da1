"""What the guide is told about each step of a window. All of it is known at the window's anchor."""

import numpy as np

from whm_tools.forecasting.choices import Choices
from whm_tools.forecasting.profiles import Profile, trailing_means
from whm_tools.forecasting.spikes import tamed, widest_jump
from whm_tools.forecasting.timeline import Timeline

# For each kind of slot, coarsest first: how many readings a median takes, and then each mean.
_SUMMARIES: dict[int, list[tuple[int, ...]]] = {
    1: [(5, 1, 2, 4, 12)],
    2: [(7, 1, 4, 28), (3, 1, 8)],
    3: [(7, 1, 3, 28), (5, 1, 20), (5, 1, 12)],
}
# Columns that are forecasts themselves: recent cycles' mean, from the last reading or recent level.
USUAL_COURSES = 0, 4


def cycle_parts(timeline: Timeline) -> int:
    """How many parts of the cycle get a regression of their own."""
    return min(timeline.phases, 12)


class Inputs:
    """Running summaries of one series, from which any window is described."""

    def __init__(
        self,
        values: np.ndarray,
        effect: np.ndarray | None,
        timeline: Timeline,
        choices: Choices,
        jump: float | None = None,
    ) -> None:
        self._timeline, self._horizon, self._effect = timeline, choices.horizon, effect
        rough = values if effect is None else values - effect[: len(values)]
        self.jump = widest_jump(rough) if jump is None else jump
        self._plain = plain = tamed(rough, self.jump)
        self.spikes = rough - plain  # what was cut off; inputs and forecasts are of the rest
        cycle = choices.cycle if choices.cycles else max(choices.horizon, 4)
        self._profiles = []
        for slot, counts in zip(
            timeline.slots, _SUMMARIES.get(len(timeline.slots), []), strict=True
        ):
            profile = Profile(plain, slot)
            table, rows = profile.table(*counts), np.arange(len(plain))
            misses = plain[:, None] - table[profile.places(rows, rows)]
            drift = np.hstack([trailing_means(miss, cycle) for miss in misses.T])
            self._profiles.append((profile, table, np.nan_to_num(misses - drift), drift))
        spans = 2, 4, max(cycle // 2, 6), cycle, 3 * cycle, 7 * cycle, 28 * cycle
        self._levels = trailing_means(plain, *spans)
        moves = np.abs(np.diff(plain, prepend=np.nan))
        usual = max(2 * cycle, choices.lookback, 20)
        self._moves = trailing_means(moves, 4, cycle, usual, 4 * usual, 16 * usual)
        self._unit = self._moves[:, 2:] @ np.array([0.45, 0.45, 0.1], np.float32) + np.float32(1e-4)
        if self._profiles:
            misses = np.abs(self._profiles[-1][2][:, 0])
            self._moves = np.hstack([self._moves, trailing_means(misses, 4, cycle, 4 * usual)])
            self._rough = Profile(np.where(np.isnan(plain), np.nan, misses), timeline.slots[0])
            self._roughness = self._rough.table(1, 7, 28)[:, 1:]

    def unit(self, anchors: np.ndarray) -> np.ndarray:
        """(windows, 1): the usual size of a step, in which inputs and forecasts are measured."""
        return self._unit[anchors - 1, None]

    def volatility(self, anchors: np.ndarray) -> np.ndarray:
        """(windows, 2): the recent size of a step against the usual one, over two spans."""
        moves = self._moves[anchors - 1] + 1e-4
        return np.log(moves[:, 1:3] / moves[:, 4:5] + 0.1)

    def state(self, anchors: np.ndarray) -> np.ndarray:
        """(windows, columns): how the last reading stands against recent and usual levels."""
        last = anchors - 1
        now = self._plain[last, None]
        columns = [self._levels[last] - now, self._plain[last - 1, None] - now]
        for _, _, miss, drift in self._profiles:
            columns += [miss[last, :2], drift[last, :2]]
        return np.hstack(columns) / self.unit(anchors)

    def for_forecast(self, anchors: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """(windows, horizon, columns), as `StepRegression` takes them.

        The state is held within `bounds`, the most that was seen in fitting. Otherwise a break in
        level would be expected to reverse, as small departures from it do.
        """
        last, rows = anchors - 1, anchors[:, None] + np.arange(self._horizon)
        by_step = [
            table[profile.places(rows, anchors[:, None])]
            + (drift[last] - self._plain[last, None])[:, None]
            for profile, table, _, drift in self._profiles
        ]
        if self._profiles:  # the usual course again, but starting from the last reading
            by_step.insert(0, by_step[-1][:, :, -2:-1] + self._profiles[-1][2][last, None, -2:-1])
        if len(self._profiles) == 1 and self._timeline.phases >= 24:
            # A long, smooth cycle is learnt sooner as waves than point by point.
            angle = (
                2
                * np.pi
                * self._timeline.phase[np.hstack([last[:, None], rows]), None]
                / self._timeline.phases
                * [1, 2]
            )
            waves = np.concatenate([np.sin(angle), np.cos(angle)], axis=2, dtype=np.float32)
            by_step.append(waves[:, 1:] - waves[:, :1])
        if self._timeline.last_year is not None:
            by_step.append(self._last_year(anchors, rows))
        if self._effect is not None:
            by_step.append((self._effect[rows] - self._effect[last, None])[:, :, None])
            by_step.append(self._effect[rows, None])
        return self._joined(anchors, by_step, self.state(anchors).clip(-bounds, bounds))

    def for_size(self, anchors: np.ndarray) -> np.ndarray:
        """The same, for forecasting how large the guide's miss will be."""
        rows, by_step = anchors[:, None] + np.arange(self._horizon), []
        if self._profiles:
            by_step.append(self._roughness[self._rough.places(rows, anchors[:, None])])
        if self._timeline.has_events:
            by_step.append((self._timeline.eventful[rows] * self.unit(anchors))[:, :, None])
        return self._joined(anchors, by_step, self._moves[anchors - 1] / self.unit(anchors))

    def _last_year(self, anchors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """How the level moved over the same days a year ago, and how each stood against it."""
        assert self._timeline.last_year is not None
        then, before = self._timeline.last_year[rows], self._timeline.last_year[anchors - 1, None]
        day = self._timeline.rows_a_day
        week = self._levels[:, 5 if day > 1 else 3]
        centred = then + 3 * day
        usable = (before >= 7 * day) & (centred < anchors[:, None])
        then, centred = np.where(usable, then, 0), np.where(usable, centred, 0)
        level = week[centred] - week[before.clip(0)]
        return np.stack([level, self._profiles[-1][2][then, 0]], axis=2) * usable[:, :, None]

    def _joined(
        self, anchors: np.ndarray, by_step: list[np.ndarray], by_window: np.ndarray
    ) -> np.ndarray:
        unit, timeline = self.unit(anchors), self._timeline
        part = timeline.phase[anchors, None] * cycle_parts(timeline) // timeline.phases
        shared = np.hstack([by_window, np.ones_like(unit), part], dtype="f4")
        columns = [x / unit[:, None] for x in by_step]
        columns.append(
            np.broadcast_to(shared[:, None], (len(unit), self._horizon, shared.shape[1]))
        )
        joined = np.concatenate(columns, axis=2)
        joined[np.isnan(joined)] = 0
        return joined
