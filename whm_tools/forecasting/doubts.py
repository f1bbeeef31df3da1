"""Why a forecast should be doubted."""

from typing import Any

import numpy as np

from whm_tools.forecasting.forecasting import SHORTEST_RECORD, UNUSUAL
from whm_tools.forecasting.model import Present, SeriesModel
from whm_tools.forecasting.outlook import is_flat
from whm_tools.forecasting.wording import when


def doubts(model: SeriesModel, present: Present, novelty: float, latest: Any) -> dict[str, str]:
    """Warnings about one forecast, by kind. `latest` is the time of any series' last reading."""
    found, query = {}, present.query
    if present.times[0] <= latest:
        own, others = (when(time, model.setup.clock) for time in (model.series.times[-1], latest))
        found["ends early"] = (
            f"Its readings end at {own}, while others go on to {others}. Its forecast starts "
            "from its own end."
        )
    if novelty >= UNUSUAL:
        share = "all" if novelty == 1 else f"{novelty:.0%}"
        found["no close precedent"] = (
            f"Now has no close precedent: its nearest episodes are further off than for {share} "
            "of recent forecasts. The error may be larger than the intervals say."
        )
    if is_flat(query.past[0]):
        found["flat"] = (
            f"The latest {query.past.shape[1]} values are all the same, so there is no shape to "
            "match, and every likeness is 0."
        )
    record = present.forecasting.record
    if np.count_nonzero(record.flat == is_flat(query.past[0])) < SHORTEST_RECORD:
        found["uncalibrated"] = (
            "The history has too few times like this to check the intervals against earlier "
            "forecasts. They show only the spread of a few episodes, and may be too narrow."
        )
    anchor = query.anchor[0]
    if new := [name for name, rows in model.events.items() if rows[0] >= anchor]:
        found["new event"] = (
            f"The history holds no earlier {' or '.join(new)}, so the forecast can only treat it "
            "like other holidays or events."
        )
    return found
