"""The parameters of `09_your_data`."""

from whm_core.batch.checking import Parameters


class YourData(Parameters, frozen=True):
    study, declared_in = "analysis", "09_your_data"
