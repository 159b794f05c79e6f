"""A plane and its geometry."""

from typing import Any


class Hyperplane:
    def __init__(self, w: Any, b: float) -> None:
        self.w, self.b = w, b
