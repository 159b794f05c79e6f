"""An axis of a chart. Places are percentages, so it fits any width with text of one size."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from linsep.runtime.arrays import Floats

# At most this many steps between ticks: their labels must fit a phone.
MOST_STEPS = 6
# The share of the range left free at each end.
PADDING = 0.04


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Floats) -> "Axis":
        low, high = float(values.min()), float(values.max())
        room = PADDING * (high - low) or max(abs(low) * PADDING, 1.0)
        return cls(low - room, high + room)

    def place(self, value: Any) -> Any:
        return np.round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Places and labels, in steps of 1, 2 or 5 times a power of ten."""
        least = (self.high - self.low) / MOST_STEPS
        power = 10.0 ** np.floor(np.log10(least))
        step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)
        values = step * np.arange(np.ceil(self.low / step), np.floor(self.high / step) + 1)
        return [(self.place(value), f"{value:z.10g}") for value in values]  # z: never "-0".
