PYTHON ?= python3
BIN = .venv/bin
# Test processes run side by side, so each keeps to one thread.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto
BENCH ?= peers

.PHONY: demo test test-thorough lint docs bench

demo: .venv/has-plot,stats
	$(BIN)/python docs/examples/demo.py demo-report.html

test: .venv/has-dev
	$(PYTEST)

test-thorough: .venv/has-dev
	HYPOTHESIS_PROFILE=thorough $(PYTEST) -m hypothesis

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/check_docstrings.py

docs: .venv/has-dev
	$(BIN)/sphinx-build -q -W --keep-going docs docs/_build

bench: .venv/has-dev,bench
	$(BIN)/python benchmarks/run.py $(BENCH)

.venv/has-%: setup.cfg
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
