"""Several methods' results on the same folds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linsep.report.metrics import METRIC_TITLES, Quality
from linsep.report.sections import figure, metric_title, with_spread
from linsep.report.text import Section, Table, some
from linsep.report.training import Validation


@dataclass(frozen=True)
class Comparison:
    metric: str
    sweeps: int  # The limit of the methods that sweep the rows.
    results: dict[str, Validation] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # Why a method has no result.

    @property
    def ranked(self) -> dict[str, Quality]:
        """Best first. Of equals, the one that was tried first."""
        qualities = [(method, result.quality) for method, result in self.results.items()]
        return dict(sorted(qualities, key=lambda one: -np.nan_to_num(one[1].value(self.metric))))

    def figures(self) -> dict[str, Any]:
        methods = [
            {"method": method, "unconverged_folds": self.results[method].unfinished, **q.figures()}
            for method, q in self.ranked.items()
        ]
        return {
            "metric": self.metric,
            "sweeps": self.sweeps,
            "best": methods[0]["method"],
            "baseline": methods[0]["baseline"],
            "methods": methods,
            "refused": self.refusals,
        }

    def section(self) -> Section:
        best = next(iter(self.ranked.values()))
        metrics = list(dict.fromkeys([self.metric, *METRIC_TITLES]))
        rows = [
            [method, *(with_spread(quality, metric) for metric in metrics)]
            for method, quality in self.ranked.items()
        ]
        rows.append(["baseline", *(figure(best.baseline(metric), metric) for metric in metrics)])
        parts: list[str | Table] = [
            Table(["Method", *(metric_title(metric, best) for metric in metrics)], rows),
            "± is the standard deviation over the folds. The baseline always answers "
            f"{best.classes[best.commonest]}, the commonest class.",
            self._advice(),
        ]
        if unfinished := [method for method, result in self.results.items() if result.unfinished]:
            parts.append(
                f"In some folds, {some(unfinished)} stopped without converging. "
                f"Sweeps over the rows were limited to {self.sweeps:,}."
            )
        parts += [f"No result for {m}: {why.rstrip('.')}." for m, why in self.refusals.items()]
        return Section(f"Methods on {best.folds} folds, with scaled columns", parts)

    def _advice(self) -> str:
        (winner, best), *others = self.ranked.items()
        top = best.value(self.metric)
        if not top > best.baseline(self.metric):
            return "No method beats the baseline."
        close = [m for m, q in others if top - q.value(self.metric) <= best.spread(self.metric)]
        if not close:
            return f"The best is {winner}. To fit it, pass --method {winner} --scale."
        pick = next(method for method in self.results if method in (winner, *close))
        return (
            f"The top figure is {winner}'s, but {some(close)} came within one standard deviation, "
            f"so their order may be chance. A sound choice is --method {pick} --scale."
        )
