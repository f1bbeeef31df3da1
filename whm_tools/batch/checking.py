"""Checking a notebook's parameters against their declared types."""

import ast
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import pydantic
import yaml
from pydantic import AfterValidator, Field

from whm_core.errors import WhmError, suggest


def distinct(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError("each value may appear only once")
    return values


Count = Annotated[int, Field(gt=0, strict=True)]
Whole = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Counts = Annotated[list[Count], Field(min_length=1), AfterValidator(distinct)]
Seeds = Annotated[list[Whole], Field(min_length=1), AfterValidator(distinct)]


class Parameters(pydantic.BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    study: ClassVar[str]
    declared_in: ClassVar[str]  # the notebook
    texts: ClassVar[tuple[str, ...]] = ("notebook", "dataset", "output_dir")  # never read as YAML

    notebook: str
    output_dir: str | None

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        """Convert values to their declared types, or say what is wrong with each."""
        try:
            checked = cls.model_validate(
                {n: v if n in cls.texts else _parse(n, v) for n, v in values.items()}
            )
        except pydantic.ValidationError as error:
            raise WhmError("\n".join(map(cls._explain, error.errors()))) from None
        if checked.notebook != cls.declared_in:
            raise WhmError(f"These parameters are for {checked.notebook}, not for this notebook.")
        return checked

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Check a notebook's globals. Papermill itself would run on past a misspelt name."""
        injected = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
        names = [*cls.model_fields, *(assignments(injected[-1]) if injected else [])]
        return cls.check({name: namespace[name] for name in names if name in namespace})

    @classmethod
    def _explain(cls, error: Any) -> str:
        reason = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            return reason
        name = error["loc"][0]
        if error["type"] in ("extra_forbidden", "invalid_key"):
            return f"There is no parameter {name!r}. {suggest(str(name), cls.model_fields)}"
        if error["type"] == "missing":
            return f"The parameter {name!r} is not set. Run the first cell."
        example = ', such as "[24, 48]"' if error["type"] == "list_type" else ""
        return (
            f"The parameter {name!r} cannot take {error['input']!r}: {reason.rstrip('.')}{example}."
        )


def _parse(name: str, value: Any) -> Any:
    """A command line hands over lists and booleans as text."""
    if not isinstance(value, str):
        return value
    try:
        # YAML would take the ticker ON for a boolean.
        return yaml.load(value, yaml.BaseLoader if name == "tickers" else yaml.SafeLoader)
    except yaml.YAMLError:
        return value


def assignments(cell: str) -> dict[str, ast.expr]:
    return {
        node.targets[0].id: node.value
        for node in ast.parse(cell).body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
