PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench setup

demo: setup  ## fit a model to a table, and predict from it
	@mkdir -p build
	$(BIN)/encogpy fit examples/houses.csv --target price -o build/houses.h5
	$(BIN)/encogpy predict build/houses.h5 examples/new-houses.csv --keep id

test: setup .venv/.dev  ## run the tests
	@for tool in oclgrind gcc fann; do scripts/system-packages.sh $$tool; done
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
