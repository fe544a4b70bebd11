PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: runs/smoke/results.json
	$(BIN)/chap parse --model runs/smoke "The girl wants to read a new book."

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

runs/smoke/results.json: | install
	$(BIN)/chap train smoke --out runs/smoke
