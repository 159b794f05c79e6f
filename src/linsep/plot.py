"""Pictures of models and proofs. Each function draws on a matplotlib `ax` and returns it."""

from linsep.report.plots.boundary import boundary
from linsep.report.plots.projection import projection
from linsep.report.plots.trace import trace
from linsep.report.plots.witness import witness

__all__ = ["boundary", "projection", "trace", "witness"]
