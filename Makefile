PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# conftest.py orders the files.
PARALLEL_PYTEST := $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder --durations 10

.PHONY: install run ui test test-slow test-reproduction lint docs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster,dev]'
# pip compiles no editable package, and where bytecode is not cached every process takes a second longer.
	$(BIN)/python -m compileall -q asd_pd_assets
	touch $@

run: install
	$(BIN)/asd-pd run

ui: install
	$(BIN)/asd-pd ui

test: install
	$(PARALLEL_PYTEST) -m 'not slow and not reproduction'

test-slow: install
	$(PARALLEL_PYTEST) -m slow

test-reproduction: install
	$(BIN)/pytest -m reproduction

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python -m asd_pd_assets.lake.reference > docs/tables.md
