"""Fits on a device, beside the same fits of NumPy arrays on all the host's cores.

    python -m benchmarks.device [--device torch:cuda] [--scale 1] [--dtype float32]

The device is "torch:cuda", "torch:cpu", "cupy" or "simulated". The rows are synthetic: 8,000,000 of
128 columns in two classes, and 500,000 of 2,000 in 100 classes, times `--scale`. The time of moving
X to the device is not counted. The exit status is 1 unless every fit is certified, and the bounds
from the device agree with the host's. "torch:cpu" is read as NumPy, so its ratio should be near 1.

With PyTorch, a logistic loss is also minimised by `torch.optim.LBFGS`, the usual linear probe.
"""

import argparse
import sys
from functools import partial
from importlib import import_module

import numpy as np
from sklearn.base import clone

from benchmarks.timing import best_of
from linsep import LogisticRegression, SoftMarginSVM, warmup

SIMULATED = "simulated"
TWO_CLASS = {
    "logistic": LogisticRegression(),
    "squared hinge": SoftMarginSVM(loss="squared_hinge"),
    "hinge": SoftMarginSVM(),
}
CASES = [(8_000_000, 128, 2, TWO_CLASS), (500_000, 2000, 100, {"softmax": LogisticRegression()})]


class Device:
    def __init__(self, name):
        self.name, (library, _, place) = name, name.partition(":")
        if name == SIMULATED:  # NumPy cannot read it, and it has only what the standard requires.
            self.xp = import_module("array_api_strict")
            self.place = self.xp.Device("device1")
        else:
            self.xp, self.place = import_module(f"array_api_compat.{library}"), place or None

    def array(self, values):
        return self.xp.asarray(np.array(values), device=self.place)

    def __str__(self):
        if self.name == "cupy":
            card = import_module("cupy").cuda.runtime.getDeviceProperties(0)["name"].decode()
        elif self.name.startswith("torch:cuda"):
            card = import_module("torch").cuda.get_device_name(self.place)
        else:
            card = "no GPU"
        return f"{self.name} ({card})"


def synthetic(n_rows, n_columns, n_classes):
    """Rows of about unit length, whose classes are drawn from a softmax model."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    X /= np.float32(np.sqrt(n_columns))
    scores = X @ (2 * rng.standard_normal((n_columns, n_classes), np.float32))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def timed(model, X, y):
    """A fit ends by fetching its result, so the device has finished when the clock stops."""
    seconds, fitted = best_of(partial(clone(model).fit, X, y))
    return seconds, fitted.certificate_


def by_lbfgs(X, y, n_classes):
    """With the optimiser's own tolerances, and C = 1. Returns the objective, summed in float64."""
    torch = import_module("torch")
    functions, n_planes = torch.nn.functional, n_classes if n_classes > 2 else 1
    w, b = (X.new_zeros(shape, requires_grad=True) for shape in ((n_planes, X.shape[1]), n_planes))
    optimiser = torch.optim.LBFGS([w, b], max_iter=1000, line_search_fn="strong_wolfe")

    def objective(precision):
        scores = functions.linear(X, w, b).to(precision)
        if n_planes > 1:
            losses = functions.cross_entropy(scores, y, reduction="sum")
        else:
            losses = functions.softplus(scores[:, 0] * (1 - 2 * y)).sum()
        return losses + w.square().sum() / 2

    def mean_objective():
        optimiser.zero_grad()
        (value := objective(X.dtype) / len(y)).backward()
        return value.detach()

    optimiser.step(mean_objective)
    return objective(torch.float64).item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", type=Device, default="torch:cuda")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the rows to use")
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    options, is_sound = parser.parse_args(), True
    warmup()  # Or the compiler's time would count against NumPy.
    print(f"{options.device}, {options.dtype}\n")
    print("| Rows × columns | Loss | NumPy | Device | Device / NumPy | Proved gap | L-BFGS |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for n_rows, n_columns, n_classes, models in CASES:
        X, y = synthetic(round(n_rows * options.scale), n_columns, n_classes)
        X = X.astype(options.dtype, copy=False)
        there = options.device.array(X), options.device.array(y)
        for loss, model in models.items():
            (on_host, one), (on_device, other) = timed(model, X, y), timed(model, *there)
            do_agree = one.lower_bound <= other.objective and other.lower_bound <= one.objective
            is_sound &= one.certified and other.certified and do_agree
            peer = ""
            if options.device.name.startswith("torch") and isinstance(model, LogisticRegression):
                seconds, value = best_of(partial(by_lbfgs, *there, n_classes))
                peer = f"{seconds:.2f} s, {value / other.lower_bound - 1:.0e} above the bound"
            print(
                f"| {len(X):,} × {n_columns:,} | {loss} | {on_host:.2f} s | {on_device:.2f} s "
                f"| {on_device / on_host:.2f} | {other.gap:.0e} | {peer} |",
                flush=True,
            )
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
