"""The learning rate of each step."""

from collections.abc import Callable

import numpy as np

from linsep.runtime.arrays import Floats

LearningRate = float | Callable[[int], float]


class Schedule:
    """Steps count from 1. A sweep cannot call Python, so it is handed the rates ahead of need."""

    def __init__(self, rate: LearningRate, steps_taken: int = 0) -> None:
        self._rate = rate
        self._next_step = steps_taken + 1
        self._ahead = np.empty(0)

    def peek(self, count: int) -> Floats:
        """The rates of at least the next `count` steps."""
        if self._ahead.size >= count:
            return self._ahead
        if callable(self._rate):
            steps = range(self._next_step + self._ahead.size, self._next_step + count)
            self._ahead = np.append(self._ahead, np.fromiter(map(self._rate, steps), np.float64))
        else:
            self._ahead = np.full(count, self._rate, np.float64)
        return self._ahead

    def take(self, count: int) -> Floats:
        """Use up the next rates. Only those that are used have to make sense."""
        rates = self.peek(count)[:count]
        if callable(self._rate):
            usable = (rates >= 0) & (rates < np.inf)
            if not usable.all():
                first = int(np.argmin(usable))
                raise ValueError(
                    f"learning_rate({self._next_step + first}) is {rates[first]}. "
                    "A rate must be a finite number, and not negative."
                )
            self._ahead = self._ahead[count:]
        self._next_step += count
        return rates
