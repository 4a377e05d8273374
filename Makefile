PYTHON ?= python3
BIN := .venv/bin
# Compiling every installed module takes a minute, so only those that are imported get compiled, and then kept.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-onnx lint bench setup test-tools

demo: setup  ## fit a model to a table, and predict from it
	@mkdir -p build
	$(BIN)/encogpy fit examples/houses.csv --target price -o build/houses.h5
	$(BIN)/encogpy predict build/houses.h5 examples/new-houses.csv --keep id

test: SELECTION := -m "not sweep"
test test-all: test-tools .venv/.dev  ## run the tests, or with test-all the long sweeps too
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 POCL_AFFINITY=0 $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal $(SELECTION)

# The oldest need NumPy 1, so each gets an environment of its own.
ONNX_RUNTIMES ?= 1.16.3 1.17.3 1.20.1
test-onnx:  ## test the ONNX export on old releases of onnxruntime
	set -e; for version in $(ONNX_RUNTIMES); do \
		venv=build/onnxruntime-$$version; \
		$(PYTHON) -m venv $$venv; \
		$$venv/bin/python -m pip install --quiet --no-compile --editable '.[onnx]' pytest 'numpy<2' onnxruntime==$$version; \
		$$venv/bin/python -m pytest tests/formats/test_exports.py -k onnx; \
	done

lint: .venv/.dev  ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup .venv/.bench  ## time encogpy beside NumPy, JAX and PyTorch
	$(BIN)/python -m benchmarks.speed

setup: .venv/.installed
	@scripts/system-packages.sh driver

test-tools: setup
	@for tool in oclgrind gcc clang rocm fann; do scripts/system-packages.sh $$tool; done

.venv/.installed: pyproject.toml
	@scripts/system-packages.sh venv $(PYTHON)
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.installed
	$(INSTALL) '.[$*]'
	@touch $@
