"""Ranges as people write them: 3, "1-4", "10–40", [15, 35]."""

import re
from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat

MAX_LAYER_COUNT = 1_000_000


def _ends(value: Any) -> Any:
    if isinstance(value, Real):
        return value, value
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:(?:[-–—]|\.\.|to)\s*(\d+(?:\.\d+)?)\s*)?", value)
    if not found:
        raise ValueError(f"{value!r} is not a number or a range such as 1-4")
    return found[1], found[2] or found[1]


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError(f"the range {ends[0]:g}-{ends[1]:g} runs backwards")
    return ends


Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], BeforeValidator(_ends), AfterValidator(_rising)]
LayerCount = Annotated[int, Field(ge=1, le=MAX_LAYER_COUNT)]
LayerRange = Annotated[tuple[LayerCount, LayerCount], BeforeValidator(_ends), AfterValidator(_rising)]
