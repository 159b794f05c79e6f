"""The widest plane for rows whose separability has been decided."""

import math
from collections.abc import Iterator

import numpy as np

from linsep.certificates.binary import BinaryObjective, centred, uncentred
from linsep.certificates.separation.result import Separability
from linsep.solvers.driver import Solution, certify
from linsep.solvers.request import Candidate, Request
from linsep.solvers.separation.widest import widest_plane


def solve_hard_margin(
    objective: BinaryObjective, request: Request, proof: Separability
) -> Solution:
    """If the widest plane is out of reach, this gives the proof's, or else the last one tried."""
    last_tried = np.zeros(objective.matrix.width)

    def candidates() -> Iterator[Candidate]:
        nonlocal last_tried
        for candidate in widest_plane(objective, request):
            if np.isfinite(candidate.theta).all():
                last_tried = candidate.theta
            yield candidate
        if proof.hyperplane is not None:
            plane = np.append(proof.hyperplane.w, proof.hyperplane.b)
            theta = centred(plane, objective.matrix) / objective.least_margins(plane).min()
            yield Candidate(theta, np.zeros(objective.matrix.n_rows), "separator")

    solution = certify(objective, candidates(), request)
    if math.isinf(solution.objective):
        solution.plane = np.nan_to_num(uncentred(last_tried, objective.matrix))
    return solution
