"""How a forecaster reads its data, so that later rows are read as the first were."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from whm_core.errors import WhmError
from whm_tools.reading.clock import Clock
from whm_tools.reading.options import ReadOptions
from whm_tools.reading.panel import Panel, as_panel
from whm_tools.reading.roles import Roles


@dataclass(frozen=True)
class Reader:
    covariates: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)  # that `fit` was given
    roles: Roles = field(default_factory=Roles)

    def read(self, df: Any, options: dict[str, Any], clock: Clock | None = None) -> Panel:
        """With a `clock`, these are further rows. They may have the standard columns instead."""
        if "covariates" in options:
            raise WhmError("Name the covariates when making the AnalogForecaster.")
        usual = dict(self.options)
        if "ds" in getattr(df, "columns", ()):
            names = ("id_col", "time_col", "target_col")
            usual = {k: v for k, v in usual.items() if k not in names or v in df.columns}
        return as_panel(
            df, covariates=self.covariates, clock=clock, roles=self.roles, **usual | options
        )

    def taught(self, options: dict[str, Any], panel: Panel) -> Self:
        checked = vars(ReadOptions.of(**options))
        return replace(self, options={name: checked[name] for name in options}, roles=panel.roles)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        roles = Roles(**{kind: tuple(names) for kind, names in stored.get("roles", {}).items()})
        return cls(tuple(stored["covariates"]), stored["options"], roles)
