"""What a table's columns were taken for. A few later rows are too few to tell it from."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Roles:
    ids: tuple[str, ...] = ()
    times: tuple[str, ...] = ()  # with none, the rows were counted
    readings: tuple[str, ...] = ()

    def within(self, columns: pd.Index) -> "Roles":
        """Those that hold for a table with these columns."""
        ids, times = (
            names if set(names) <= set(columns) else () for names in (self.ids, self.times)
        )
        return Roles(ids, times, tuple(columns.intersection(self.readings)))
