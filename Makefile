# `make demo` and `make test` each do all the set-up that they need, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --editable

CHECK ?= build/check
CHECK_BIN := $(CHECK)/venv/$(notdir $(BIN))
# Each `name>=version` of pyproject.toml as `name==version`.
LOWEST_VERSIONS := grep -oE '"[a-z][][a-z0-9,-]*>=[0-9a-z.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/'

.PHONY: demo demo-wheel demo-lowest test lint format clean

demo: $(VENV)/installed
	$(BIN)/dfr demo

# As a user gets dfr: a wheel in a new environment, run outside the checkout, and then its dashboard.
demo-wheel demo-lowest:
	rm -rf $(CHECK)/venv $(CHECK)/wheel $(CHECK)/dfr-demo build/lib
	$(PYTHON) -m venv $(CHECK)/venv
	$(CHECK_BIN)/python -m pip wheel --quiet --no-deps --wheel-dir $(CHECK)/wheel .
	$(if $(filter demo-lowest,$@),$(LOWEST_VERSIONS),true) > $(CHECK)/constraints.txt
	$(CHECK_BIN)/python -m pip install --quiet --no-compile --constraint $(CHECK)/constraints.txt \
		"$$(ls $(CHECK)/wheel/*.whl)[dashboard,s3,cluster]"
	cd $(CHECK) && venv/$(notdir $(BIN))/python -I -m dfr demo --workers 2
	cd $(CHECK) && venv/$(notdir $(BIN))/python -I -c 'import dfr; dfr.dashboard("dfr-demo").stop()'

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
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("dfr needs Python 3.14 or later: make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV) || (rm -f $@; false)

$(VENV)/installed: pyproject.toml | $(VENV)/pyvenv.cfg
	@echo "Installing dfr and its dashboard into $(VENV)"
	$(INSTALL) '.[dashboard]'
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(VENV)/pyvenv.cfg
	@echo "Installing dfr and its test tools into $(VENV)"
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/installed
