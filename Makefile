PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA_SOURCES := $(shell find kernels mkbench tests -name '*.cu' -o -name '*.cuh')

.PHONY: install run test lint format

install: $(VENV)/installed

run: $(VENV)/installed
	$(BIN)/mkbench sweep ksr --device auto

# One process where there is a GPU, since timings need the card to themselves. The test of a large
# trace's cost runs alone, since a busy sibling thread adds to its CPU time.
test: lint
	$(BIN)/pytest $(if $(shell command -v nvidia-smi),,-n 2) --ignore tests/trace/test_scale.py
	$(BIN)/pytest tests/trace/test_scale.py

lint: $(VENV)/installed
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CUDA_SOURCES)

format: $(VENV)/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CUDA_SOURCES)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install torch==2.13.0 'cuda-toolkit==13.0.*' -e '.[dev]'
	touch $@
