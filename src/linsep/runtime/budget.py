"""The steps and the time that a solver may use, and its progress lines."""

import math
import sys
import threading
import time
from dataclasses import dataclass, field, replace

# Seconds between progress lines, and before a long step says that it is still at work.
REPORT_INTERVAL, HEARTBEAT = 0.5, 3.0
# Seconds by which a fit may run over its limit without keeping any back.
SLACK = 0.3


class OutOfTime(Exception):
    """Raised inside a long step. The solver that catches it returns the point that it had."""


@dataclass
class Budget:
    """Solvers call `spend` before each step, and return their best point when it says no."""

    max_steps: float = math.inf
    deadline: float = math.inf
    cancelled: threading.Event = field(default_factory=threading.Event)
    verbose: bool = False
    title: str = ""
    steps: int = 0
    _last_report: float = field(default_factory=time.monotonic)
    _has_reported: bool = False

    @classmethod
    def starting_now(
        cls,
        max_iter: int | None,
        time_limit: float | None,
        cancelled: threading.Event,
        verbose: bool | int = False,
    ) -> "Budget":
        return cls(
            math.inf if max_iter is None else max_iter,
            math.inf if time_limit is None else time.monotonic() + time_limit,
            cancelled,
            bool(verbose),
        )

    def share(self, title: str) -> "Budget":
        """The budget of one of several problems: its own count of steps, the same deadline."""
        return replace(self, title=title, steps=0)

    def reserving(self, seconds: float) -> "Budget":
        """With time kept back for what must follow the last step, up to half of what is left."""
        if seconds <= SLACK or self.deadline == math.inf:
            return self
        kept = min(seconds - SLACK, self.seconds_left / 2)
        return replace(self, deadline=self.deadline - kept)

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    @property
    def exhausted(self) -> bool:
        return self.steps >= self.max_steps or self.out_of_time

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline or self.cancelled.is_set()

    def spend(self, steps: int = 1) -> bool:
        if self.exhausted:
            return False
        self.steps += steps
        return True

    def check(self) -> None:
        """For a step that may take seconds to call now and then."""
        if self.out_of_time:
            raise OutOfTime
        if self.verbose and time.monotonic() - self._last_report >= HEARTBEAT:
            self.report("still at work")

    def report_gap(self, guess: float) -> None:
        if self.verbose:
            self.report(f"gap about {min(guess, 1):.0e}")

    def report(self, message: str) -> None:
        is_due = not self._has_reported or time.monotonic() - self._last_report >= REPORT_INTERVAL
        if self.verbose and is_due:
            self._last_report, self._has_reported = time.monotonic(), True
            prefix = f"{self.title}: " if self.title else ""
            print(f"{prefix}step {self.steps}, {message}", file=sys.stderr, flush=True)


UNLIMITED = Budget()
