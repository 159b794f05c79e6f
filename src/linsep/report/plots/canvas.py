"""What the pictures share: axes, the classes' looks, and labels that stay plain text."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from linsep.runtime.arrays import Floats

# Colours chosen to stay distinct under colour blindness. Each class also has its own marker.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
# One fewer than the colours, so that the pairs do not repeat for 42 classes.
MARKERS = "os^Dv*"
INK = "#222222"
# Dots are full size up to this many rows, and shrink beyond.
FEW_ROWS = 100

Entries = list[tuple[Artist, str]]


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It picks a backend, which a given `ax` does not need.

    return pyplot.subplots(layout="constrained")[1]


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def final_step(model: Any) -> Any:
    return model.steps[-1][1] if hasattr(model, "steps") else model


def column_names(X: Any, count: int) -> list[str]:
    return [str(name) for name in getattr(X, "columns", ["x₁", "x₂"] if count > 1 else ["x"])]


def scatter_classes(
    ax: Axes, points: Floats, y: np.ndarray, classes: np.ndarray, alpha: float = 1
) -> Entries:
    size = max(4, 36 * min(1, FEW_ROWS / len(points)) ** 0.5)
    entries: Entries = []
    for position, label in enumerate(classes):
        look: dict[str, Any] = {
            "color": colour(position),
            "marker": MARKERS[position % len(MARKERS)],
        }
        own = points[y == label]
        dots = ax.scatter(own[:, 0], own[:, 1], s=size, linewidths=0, alpha=alpha, zorder=3, **look)
        entries.append((dots, str(label)))
    return entries


def ring(ax: Axes, points: Floats, ink: str = INK) -> Artist:
    return ax.scatter(
        points[:, 0],
        points[:, 1],
        s=130,
        facecolors="none",
        edgecolors=ink,
        linewidths=0.9,
        zorder=4,
    )


def finish(ax: Axes, entries: Entries, x_name: str, y_name: str) -> Axes:
    """Labels and names are the user's own, so a $ in them must not start a formula."""
    ax.set_xlabel(x_name, parse_math=False)
    ax.set_ylabel(y_name, parse_math=False)
    # The texts go in afterwards, as a legend would leave out any that starts with an underscore.
    legend = ax.legend([artist for artist, _ in entries], ["-"] * len(entries), fontsize="small")
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)
    return ax
