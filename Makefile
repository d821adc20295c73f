# Each target sets up what it needs in .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: demo test test-full lowest lint docs wheel pins

demo: .venv/.core
	$(BIN)/python examples/demo.py

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow"

test-full: .venv/.full lowest
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lowest:
	PYTHON=$(PYTHON) .ci/lowest

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

wheel:
	PYTHON=$(PYTHON) .ci/wheel

# Record the versions that are installed now as the tested ones.
pins:
	$(BIN)/python -m pip list --format freeze --exclude tacit-rl --exclude pip > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps gym-pusht
	touch $@

# Hanabi needs a C++ compiler, and its build script is older than CMake 4 accepts.
.venv/.full: .venv/.dev
	CMAKE_POLICY_VERSION_MINIMUM=3.5 $(INSTALL) hanabi-learning-environment optuna wandb
	touch $@
