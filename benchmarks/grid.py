"""The hard grid: real tables, raw and standardised, over eight orders of C. Each fit must certify.

    python -m benchmarks.grid [SUITE ...] [--only TEXT] [--fresh]

Results are kept in .grid/, and a run goes on where the last one stopped.
"""

import argparse
import json
import sys
from pathlib import Path

from linsep import warmup
from tests.certified.hard_grid import SUITES, fit_and_verify, labels_for

RESULTS = Path(".grid/results.jsonl")


def run(suite, only, done):
    results, loaded = [], (None, None)
    for name, load, side, parameters in SUITES[suite]():
        key = " ".join([name, side, *(f"{k}={v}" for k, v in parameters.items())])
        if only not in key:
            continue
        if key not in done:
            if loaded[0] != name:
                loaded = name, load()
            X, y = loaded[1]
            if (labels := labels_for(y, side)) is None:
                continue
            done[key] = {"key": key, **fit_and_verify(X, labels, parameters)}
            with RESULTS.open("a") as file:
                print(json.dumps(done[key]), file=file)
            line = "{key:66}{status:10}{gap:8.0e}{seconds:8.2f} s{steps:6} {solver}"
            print(line.format(**done[key]), flush=True)
        results.append(done[key])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; default: hinge")
    parser.add_argument("--only", default="", help="only the fits whose name holds this text")
    parser.add_argument("--fresh", action="store_true", help="fit again what is already done")
    arguments = parser.parse_args()
    warmup()
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.touch()
    kept = [] if arguments.fresh else map(json.loads, RESULTS.read_text().splitlines())
    done, failures = {result["key"]: result for result in kept}, []
    for suite in arguments.suites or ["hinge"]:
        results = run(suite, arguments.only, done)
        failed = [result["key"] for result in results if not result["verified"]]
        seconds = sum(result["seconds"] for result in results)
        print(f"{suite}: {len(results) - len(failed)} of {len(results)} proved in {seconds:.0f} s")
        failures += failed
    sys.exit("\n".join(["Not certified:", *failures]) if failures else 0)


if __name__ == "__main__":
    main()
