"""Checking what a file holds, with messages that say where the fault is."""

import reprlib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from flakescope.core.errors import FlakescopeError

MAX_REPORTED_FAULTS = 20


class Document(BaseModel):
    """The base for files that other programs write. Entries that we have no use for are passed over."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def check(cls, given: Any, source: object = "") -> Self:
        """Validate, reporting the faults together in one FlakescopeError."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = error.errors()[:MAX_REPORTED_FAULTS]
            raise FlakescopeError("\n".join(_worded(fault, source) for fault in faults)) from None


def _worded(fault: Any, source: object) -> str:
    kind, reason = fault["type"], fault["msg"].removeprefix("Value error, ")
    if kind.startswith("date"):
        reason = "write the date as year-month-day, such as 2026-03-24"
    elif kind == "model_type":
        reason = "expected keys with values"
    elif kind in ("float_parsing", "int_parsing"):
        wanted = "a whole number" if kind == "int_parsing" else "a number with a decimal point"
        reason = f"{reprlib.repr(fault['input'])} should be {wanted}, without a unit"
    return ": ".join(filter(None, (str(source), ".".join(map(str, fault["loc"])), reason)))
