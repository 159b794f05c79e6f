"""From a solver's pulls to a dual point that is in range and in balance."""

import numpy as np

from linsep.certificates.binary import BinaryObjective
from linsep.certificates.joint import JointObjective
from linsep.certificates.losses import HINGE
from linsep.runtime.arrays import EPSILON, Floats, Ints
from linsep.solvers.request import Objective


def balanced_dual(objective: Objective, pull: Floats) -> Floats:
    if isinstance(objective, JointObjective):
        return _balanced_masses(objective, pull)
    return _balanced_alpha(objective, pull)


def _balanced_alpha(objective: BinaryObjective, pull: Floats) -> Floats:
    """Put the correction on rows strictly inside their range, where it costs the bound least."""
    signs, caps = objective.signs, objective.caps
    alpha = pull * signs
    np.maximum(alpha, 0, out=alpha)
    if objective.loss.capped:
        np.minimum(alpha, caps, out=alpha)
    if not objective.penalty.free_intercept:
        return alpha
    excess = alpha @ signs
    rows = rows_inside(alpha, caps) if objective.loss is HINGE else slice(None)
    room = _room(alpha[rows], caps[rows]) if objective.loss.capped else alpha.copy()
    if 2 * abs(excess) < (total_room := room.sum()):
        room *= signs[rows]
        room *= excess / total_room
        alpha[rows] -= room
    elif excess:
        heavier = signs * excess > 0
        alpha[heavier] *= alpha[~heavier].sum() / alpha[heavier].sum()
    return alpha


def rows_inside(alpha: Floats, caps: Floats) -> Ints:
    """The rows with 0 < α < c. Under the hinge loss they are few, and lie on the margin."""
    return np.flatnonzero((alpha > 0) & (alpha < caps))


def _room(alpha: Floats, caps: Floats) -> Floats:
    """α (1 - α/c), in one array: on narrow data, fresh memory costs more than the arithmetic."""
    room = alpha / caps
    np.subtract(1, room, out=room)
    return np.multiply(room, alpha, out=room)


def _balanced_masses(objective: JointObjective, pull: Floats) -> Floats:
    """Scale each class's masses by π, the stationary vector of the flows between classes."""
    masses = np.where(objective.own, 0, np.maximum(-pull, 0))
    limit = objective.caps * (1 - 2 * objective.n_classes * EPSILON)
    masses *= limit / np.maximum(masses.sum(axis=0), limit)
    if objective.penalty.free_intercept and np.isfinite(masses).all():
        flows = masses @ objective.own.T  # Into each line's class, from each column's.
        net = flows - np.diag(flows.sum(axis=0))
        # Of all π with net π = 0, take the nearest to 1.
        stationary = np.maximum(1 - np.linalg.lstsq(net, net.sum(axis=1), rcond=1e-12)[0], 0)
        masses *= (stationary / stationary.max())[objective.labels]
    return masses
