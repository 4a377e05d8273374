PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench setup

demo: setup  ## train an example
	$(BIN)/python examples/regression.py

test: setup .venv/.dev  ## run the tests
	@scripts/system-packages.sh oclgrind
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

lint: .venv/.dev  ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup .venv/.bench  ## time encogpy beside NumPy, JAX and PyTorch
	$(BIN)/python -m benchmarks.speed

setup: .venv/.installed
	@scripts/system-packages.sh driver

.venv/.installed: pyproject.toml
	@scripts/system-packages.sh venv $(PYTHON)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
