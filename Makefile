# `make demo` and `make test` each do all the set-up that they need, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --editable

.PHONY: demo test lint format clean

demo: $(VENV)/installed
	$(BIN)/dfr demo

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(TESTS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean:
	rm -rf $(VENV) build dist *.egg-info

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dfr needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || (rm -f $@; false)

$(VENV)/installed: pyproject.toml | $(VENV)/pyvenv.cfg
	@echo "Installing dfr into $(VENV)"
	$(INSTALL) .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(VENV)/pyvenv.cfg
	@echo "Installing dfr and its test tools into $(VENV)"
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/installed
