# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests need only the CPU build. On Linux, point pip at that, or it fetches the far larger CUDA one.
TORCH ?= torch==2.13.0
# The tests run in parallel processes, so each keeps to one thread.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
JOBS ?= 2
PYTEST := -q -n $(JOBS) --dist loadfile --ignore tests/torch --ignore glmdiag/adapters/torch
SHARED := tests/contract tests/diagnostics tests/report tests/results
# For test-versions: each is a version, which uv finds or fetches, or an interpreter's path.
PYTHON_lowest ?= 3.11
PYTHON_newest ?= 3.13
# The old libraries do not cap what they need: pandas 2.2 raises on dateutil 4's named time zones, and
# matplotlib 3.9 calls names that pyparsing 3.3 warns of.
VERSIONS_lowest := --resolution lowest-direct "python-dateutil>=2.9,<3" "pyparsing>=3.2,<3.3"
VERSIONS_newest := --resolution highest --upgrade

.PHONY: demo test test-shared test-dask test-torch test-peers test-versions test-lowest test-newest lint docs language-models benchmarks

demo: $(VENV)/.base
	$(BIN)/python vignettes/demo.py build

test: $(VENV)/.test
	$(ONE_THREAD) $(BIN)/pytest $(PYTEST) --ignore tests/adapters/dask $(SHARED:%=--ignore %)

test-shared: $(VENV)/.test
	$(ONE_THREAD) $(BIN)/pytest $(PYTEST) $(SHARED)

test-dask: $(VENV)/.test
	$(ONE_THREAD) $(BIN)/pytest $(PYTEST) tests/adapters/dask

# All three of those with the lowest versions that pyproject.toml allows, and with the newest.
test-versions: test-lowest test-newest

test-lowest test-newest: test-%: $(VENV)/.uv
	$(BIN)/uv venv -q --clear --python $(PYTHON_$*) $(VENV)-$*
	$(BIN)/uv pip install -q --python $(VENV)-$* $(VERSIONS_$*) -e ".[test]"
	$(ONE_THREAD) $(VENV)-$*/bin/pytest $(PYTEST)

test-torch: $(VENV)/.torch
	$(BIN)/pytest -q tests/torch glmdiag/adapters/torch

# from_pyfixest and from_linearmodels, in an environment where those libraries constrain no other test.
test-peers: $(VENV)/.uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(VENV)-peers
	$(BIN)/uv pip install -q --python $(VENV)-peers -e . pytest "pyfixest>=0.60" "linearmodels>=7.1"
	$(ONE_THREAD) $(VENV)-peers/bin/pytest -q tests/adapters/test_pyfixest.py tests/adapters/test_linearmodels.py

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Builds the site, and runs every vignette but the one on language models.
docs: $(VENV)/.docs
	$(BIN)/sphinx-build -q -W --keep-going -b html -c docs . docs/_build/html

language-models: $(VENV)/.torch
	$(BIN)/pip install -q transformers
	mkdir -p build
	$(BIN)/jupytext -q --to py --output build/language_models.py vignettes/language_models.md
	cd vignettes && $(abspath $(BIN))/python ../build/language_models.py

benchmarks: $(VENV)/.base
	$(BIN)/pip install -q glum pyfixest scikit-learn
	for name in glm cost svm classes regression lasso subsets proofs wide panel; do $(BIN)/python benchmarks/$$name\_speed.py || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.uv: | $(BIN)/python
	$(BIN)/pip install -q uv
	touch $@

$(VENV)/.torch: $(VENV)/.test
	$(BIN)/pip install -q "$(TORCH)"
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
