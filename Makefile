PYTHON ?= python3
TORCH ?= torch==2.13.0
# That scikit-learn reads column names through a protocol that polars 2 has dropped.
# The nnls of scipy 1.12 fails on dependent columns, and that of 1.15 does not.
OLDEST = scikit-learn==1.6.1 skorch==1.2.0 torch==2.6.0 scipy==1.15.0 numpy==1.26.4 "polars<2"
# The newest scikit-learn needs Python 3.12. This is the first that runs, newest first.
NEWEST_PYTHON ?= $(shell for p in python3.15 python3.14 python3.13 python3.12 \
	$$(ls -dr "$$(pyenv root 2>/dev/null)"/versions/3.1[2-9]*/bin/python 2>/dev/null) \
	$(PYTHON); do $$p -c "" 2>/dev/null && echo $$p && break; done)

BIN = .venv/bin
# One thread for each worker: small fits gain nothing from more.
PYTEST = OMP_NUM_THREADS=1 MPLBACKEND=Agg $(BIN)/python -m pytest -q -n auto --dist worksteal

.PHONY: demo test test-full test-oldest test-newest test-package test-gpu lint doc bench \
	bench-gpu clean

demo: .venv/.base
	$(BIN)/python examples/demo.py

test: .venv/.test
	$(PYTEST) -m "not slow"

# The slow tests only; `make test test-full` runs everything.
test-full: .venv/.test
	$(PYTEST) -m slow

test-oldest: BIN = .venv-oldest/bin
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	$(BIN)/pip install -q $(OLDEST) -e ".[test]"
	$(PYTEST) -m "not slow"

test-newest: BIN = .venv-newest/bin
test-newest:
	$(NEWEST_PYTHON) -m venv .venv-newest
	$(BIN)/pip install -q --upgrade --upgrade-strategy eager -e ".[test]"
	$(BIN)/pip list | grep -E "^(torch|scikit-learn|skorch|numpy|scipy) "
	$(PYTEST) -m "not slow"

test-package: .venv/.test
	TORCH="$(TORCH)" .ci/check-package

# These two fail without a CUDA GPU.
test-gpu: .venv/.test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q tests/gpu --gpu

bench-gpu: .venv/.test
	$(BIN)/python -m benchmarks.gpu

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

doc: .venv/.doc
	MPLBACKEND=Agg $(BIN)/sphinx-build -q -W --keep-going doc doc/_build/html

# For example: make bench BENCH="varpro.fits nist". With BENCH= it lists them.
bench: BENCH ?= speed
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(BENCH)

clean:
	rm -rf build dist doc/_build doc/auto_examples doc/generated

.venv/.base: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "$(TORCH)" -e .
	touch $@

.venv/.test .venv/.doc .venv/.bench: .venv/.%: .venv/.base
	$(BIN)/pip install -q "$(TORCH)" -e ".[$*]"
	touch $@
