"""How long to train, and how hard."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from flakescope.core.settings import Settings


class Schedule(Settings):
    """AdamW with a linear warm-up and a polynomial decay, which follow whichever of steps and minutes ends first."""

    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.01
    warmup_share: Annotated[float, Field(ge=0, lt=1)] = 0.03
    decay_power: NonNegativeFloat = 0.9
    clip_norm: PositiveFloat = 1.0
    validations: PositiveInt = 5
    """How often the network is validated, if there is anything to validate on."""
    cpu_bfloat16: bool = False
    """Mixed precision on processors with AVX512-BF16, where it is about twice as fast."""
    seed: NonNegativeInt = 0
    workers: NonNegativeInt | None = None
    """Processes that prepare batches. By default none on a CPU, and the spare cores beside a GPU."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.steps is None and self.minutes is None:
            raise ValueError("give steps or minutes")
        return self

    def overridden(self, steps: int | None = None, minutes: float | None = None, seed: int | None = None) -> Self:
        """With a command line's options. Either bound replaces both of the recipe's."""
        bounds = {} if steps is None and minutes is None else {"steps": steps, "minutes": minutes}
        return self.check(self.model_dump() | bounds | ({} if seed is None else {"seed": seed}))

    def progress(self, step: int, seconds: float) -> float:
        """From 0 to 1."""
        return min(1, max(step / self.steps if self.steps else 0, seconds / 60 / self.minutes if self.minutes else 0))

    def rate(self, progress: float) -> float:
        warmed = min(1, 0.05 + progress / self.warmup_share) if self.warmup_share else 1
        return self.learning_rate * warmed * (1 - progress) ** self.decay_power
