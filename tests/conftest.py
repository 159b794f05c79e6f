import os
import signal

from hypothesis import settings

# Tests run in several processes, and an idle BLAS thread spins on a core that another needs.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A job started in the background ignores Ctrl-C, and so would the fits that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
