PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-oldest lint bench grid

demo: .venv/.runtime
	$(BIN)/linsep demo

test: lint
	$(BIN)/$(PYTEST)

# The same tests, with the oldest version of each dependency that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -n '/^dependencies/,/^dev/p' pyproject.toml \
		| grep -Eo '"[^"]+>=[0-9.]+"' | sed -E 's/\[.*\]//; s/"//g; s/>=/==/' > .venv-oldest/pins.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/pins.txt --editable '.[dev]'
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-oldest/kernels .venv-oldest/bin/$(PYTEST)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks.hinge

grid: .venv/.dev
	$(BIN)/python -m benchmarks.grid

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@
