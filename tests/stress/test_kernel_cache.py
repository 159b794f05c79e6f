"""Compiled kernels on disk: never stale, and never the cause of a crash."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from linsep.data.row_kernels import DenseRows
from linsep.runtime import kernel_cache
from linsep.runtime.kernels import COMPILE_SECONDS, kernel

CALLER = """
from linsep.data.callee import factor
from linsep.runtime.kernels import kernel

@kernel
def scaled(x):
    return factor() * x
"""
CALLEE = """
from linsep.runtime.kernels import inner_kernel

@inner_kernel
def factor():
    return {}
"""


def doubled(x):
    return 2 * x


def first(rows):
    return rows[0][0]


def compilations():
    """How many it takes for a new process to call the kernel."""
    fresh = kernel(doubled)
    assert fresh(21) == 42
    return sum(fresh._compiled.stats.cache_misses.values())


@pytest.fixture
def folders(tmp_path, monkeypatch):
    both = [tmp_path / "package", tmp_path / "home"]
    monkeypatch.setattr(kernel_cache, "_folders", lambda: iter(both))
    return both


def test_a_change_to_a_kernel_that_another_calls_is_noticed(tmp_path):
    package = tmp_path / "linsep"
    shutil.copytree(kernel_cache.PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "data" / "caller.py").write_text(CALLER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-c", "from linsep.data.caller import scaled; print(scaled(7))"]
    for factor in (2, 30):
        (package / "data" / "callee.py").write_text(CALLEE.format(factor))
        assert int(subprocess.check_output(command, env=environment)) == 7 * factor
        assert len(list(package.rglob("*.nbc"))) == 1


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda code: code[:-9], lambda code: code[:999] + b"?" + code[1000:]]
)
def test_a_damaged_file_costs_one_compile(folders, damage):
    assert compilations() == 1
    (path,) = folders[0].iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_a_folder_that_cannot_be_written_is_passed_over(folders):
    folders[0].touch()  # Permissions do not bind root, but a file in the way does.
    assert [compilations(), compilations()] == [1, 0]
    shutil.rmtree(folders[1])
    folders[1].touch()
    assert [compilations(), compilations()] == [1, 1]


def test_a_kernel_is_compiled_once_doing_without_has_cost_as_much(folders):
    cold = kernel(doubled)
    assert [cold.pays_off(0.4 * COMPILE_SECONDS) for _ in range(3)] == [False, False, True]
    compilations()
    assert kernel(doubled).pays_off(0.4 * COMPILE_SECONDS)


def test_each_storage_is_waited_for_on_its_own(folders):
    def is_free_for(storage):
        return [one.pays_off(0.3 * COMPILE_SECONDS, storage) for one in (used, kernel(first))]

    used = kernel(first)
    assert used(DenseRows(np.ones(1), np.zeros(1))) == 1
    assert is_free_for("float64") == [True, True]
    assert is_free_for("float32") == [False, False]
