import math
import os
import signal

import pytest
from hypothesis import settings

# Tests run in several processes, and an idle BLAS thread spins on a core that another needs.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A job started in the background ignores Ctrl-C, and so would the fits that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_route_for_each_fit():
    """Left alone, they turn to the compiled solvers midway, which changes their last bits."""
    from linsep.solvers.active_set import run_rounds
    from linsep.solvers.kept_hessian import newton_along
    from linsep.solvers.proximal_newton import descend_with_hessian

    for kernel in run_rounds, newton_along, descend_with_hessian:
        kernel.pays_off(math.inf)
