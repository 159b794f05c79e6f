"""Growth with the rows, the columns and the classes, extra memory, and the cost of a first run.

python -m benchmarks.scaling
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np

from benchmarks.timing import best_of
from benchmarks.workloads import WORKLOADS
from linsep import SoftMarginSVM, warmup
from tests.datasets import overlapping
from tests.support import LOSSES, estimator

FIRST_FIT = """
import time
from benchmarks.workloads import WORKLOADS
from linsep import SoftMarginSVM
X, y = WORKLOADS["{}"]()
times = []
for _ in range(2):
    start = time.perf_counter()
    SoftMarginSVM().fit(X, y)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""


def in_classes(n_classes):
    """10,000 rows of 50 columns, each in the class of its highest noisy score."""
    random = np.random.default_rng(0)
    X = random.normal(size=(10_000, 50))
    scores = X @ random.normal(size=(50, n_classes)) / 50**0.5
    return X, (scores + 0.5 * random.normal(size=scores.shape)).argmax(axis=1)


def growth(loss):
    def seconds(problem):
        return best_of(lambda: estimator(loss).fit(*problem), enough=2)[0]

    base = seconds(overlapping(200_000, 28))
    rows, columns = seconds(overlapping(2_000_000, 28)), seconds(overlapping(200_000, 280))
    return rows / base, columns / base, seconds(in_classes(50)) / seconds(in_classes(5))


def extra_memory(name):
    """The peak of NumPy's allocations during a fit, as a share of X."""
    X, y = WORKLOADS[name]()
    tracemalloc.start()
    SoftMarginSVM().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


def with_nothing_compiled(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        start = time.perf_counter()
        output = subprocess.check_output([sys.executable, *arguments], env=environment)
        return time.perf_counter() - start, output


def main():
    warmup()
    for loss in LOSSES:
        line = "{}: ten times the rows, columns, classes take {:.1f}, {:.1f}, {:.1f} times as long"
        print(line.format(loss, *growth(loss)), flush=True)
    for name in ("tall-1Mx28", "fashion-shirt"):
        print(f"Extra memory on {name}: {extra_memory(name):.2f} of X")
    print(
        f"linsep demo, nothing compiled: {with_nothing_compiled('-m', 'linsep', 'demo')[0]:.1f} s"
    )
    for name in ("tall-1Mx28", "adult-raw", "news20", "fashion-shirt"):
        extra = float(with_nothing_compiled("-c", FIRST_FIT.format(name))[1])
        print(f"First fit of {name}, nothing compiled: {extra:.1f} s more")


if __name__ == "__main__":
    main()
