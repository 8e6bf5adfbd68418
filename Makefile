# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests need only the CPU build. On Linux, point pip at that, or it fetches the far larger CUDA one.
TORCH ?= torch==2.13.0
# The tests run in parallel processes, so each keeps to one thread.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-torch lint docs language-models benchmarks

demo: $(VENV)/.base
	$(BIN)/python vignettes/demo.py build

test: $(VENV)/.test
	$(ONE_THREAD) $(BIN)/pytest -q -n 2 --dist loadfile --ignore tests/torch --ignore glmdiag/adapters/torch

test-torch: $(VENV)/.torch
	$(BIN)/pytest -q tests/torch glmdiag/adapters/torch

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
	$(BIN)/pip install -q glum scikit-learn
	for name in glm svm subsets wide; do $(BIN)/python benchmarks/$$name\_speed.py || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.torch: $(VENV)/.test
	$(BIN)/pip install -q "$(TORCH)"
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
