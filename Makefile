PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo app test lint bench

demo: $(VENV)/has-culmen
	$(BIN)/culmen demo

app: $(VENV)/has-culmen
	$(BIN)/culmen app

test: lint
	$(BIN)/pytest -n 2

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-culmen: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
