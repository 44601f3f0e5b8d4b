# Needs only Python 3.11 or newer. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt

# Many tests start the command, and each would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install install-dev install-peers

demo: install
	$(BIN)/recsys run demo

# The tests compile the small part of the libraries that they import.
test: INSTALL += --no-compile
test: install-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed
install-dev: .venv/installed-dev

install-peers: install
	$(INSTALL) --group peers

# Dependency groups need pip 25.1.
.venv/created:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

.venv/bin/uv: .venv/created constraints.txt
	$(INSTALL) uv
	touch $@

.venv/installed: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --editable ".[all]" --group dev
	touch $@ .venv/installed
