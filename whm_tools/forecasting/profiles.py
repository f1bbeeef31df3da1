"""What is usual at a row, judged by earlier rows alone."""

import numpy as np


def trailing_means(values: np.ndarray, *spans: int) -> np.ndarray:
    """(rows, spans): the mean of the rows up to each, leaving out gaps. Of none, it is 0."""
    present = ~np.isnan(values)
    total, count = np.where(present, values, 0).cumsum(dtype=float), present.cumsum()
    means = np.empty((len(spans), len(values)), np.float32)
    for row, span in zip(means, spans, strict=True):
        sums, counts = total.copy(), count.copy()
        sums[span:] -= total[:-span]
        counts[span:] -= count[:-span]
        row[:] = sums / np.maximum(counts, 1)
    return means.T


class Profile:
    """Summaries of the latest readings in each slot, such as 9:00 on a working day.

    Slots come from the calendar and not from row numbers, so gaps, holidays, trading weeks and
    daylight saving do not put them out of step.
    """

    def __init__(self, values: np.ndarray, slot: np.ndarray) -> None:
        """`slot` may run on past the values."""
        self._values, self._slot, self._size = values, slot, len(slot) + 1
        order = np.argsort(slot.astype(np.min_scalar_type(slot.max())), kind="stable")
        seen = np.zeros(len(slot), bool)
        seen[: len(values)] = ~np.isnan(values)
        self._rows = order[seen[order]]
        self._keys = slot[self._rows] * self._size + self._rows
        self._previous = np.empty(len(slot), int)
        self._previous[order] = seen[order].cumsum() - seen[order] - 1
        self._previous[slot[self._rows[self._previous]] != slot] = -1

    def previous_rows(self) -> np.ndarray:
        """For each row, the latest reading before it in its slot, or −1."""
        return np.where(self._previous < 0, -1, self._rows[self._previous])

    def places(self, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Where `table` sums up each row's slot as it stood before that row's anchor."""
        place = self._previous[rows]
        late = (place >= 0) & (self._rows[place] >= anchors)
        if late.any():
            slot, anchor = self._slot[rows[late]], np.broadcast_to(anchors, rows.shape)[late]
            earlier = np.searchsorted(self._keys, slot * self._size + anchor) - 1
            place[late] = np.where(self._slot[self._rows[earlier]] == slot, earlier, -1)
        return place

    def table(self, median_of: int, *means_of: int) -> np.ndarray:
        """A median and some means of the latest readings. Place −1, where there is none, is NaN."""
        values, place = self._values[self._rows], np.arange(len(self._rows))
        slot = self._slot[self._rows]
        first = np.maximum.accumulate(np.where(np.diff(slot, prepend=-1) != 0, place, 0))
        latest = values[np.maximum(place[:, None] - np.arange(median_of), first[:, None])]
        columns = [np.sort(latest, axis=1)[:, median_of // 2]]
        total = np.concatenate([[0], values.cumsum(dtype=float)])
        for count in means_of:
            start = np.maximum(place + 1 - count, first)
            columns.append((total[place + 1] - total[start]) / (place + 1 - start))
        table = np.full((len(values) + 1, len(columns)), np.nan, np.float32)
        table[:-1] = np.column_stack(columns)
        return table
