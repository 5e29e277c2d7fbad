# Each target does its own set-up, in .venv.
#   make example ARGS="--epochs 3"    make test ARGS="-k conv"    make test PYTHON=python3.12
#   make wine    make arm ARGS="--epochs 1"    make wine ARGS="--test tests/io"

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# Naming a Python makes .venv afresh, unless that one made it. Later commands need not name it again.
VENV := .venv/.made$(if $(filter command,$(origin PYTHON)),-by-$(subst /,_,$(PYTHON)))

.PHONY: example test lint wine arm

example: $(READY)
	$(BIN)/proa run examples/digits.py $(ARGS)

test: $(READY)
	$(BIN)/pytest -n 2 $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wine arm: $(READY)
	$(BIN)/python platforms/emulate.py $@ $(ARGS)

$(READY): pyproject.toml $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@

$(VENV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "proa needs Python 3.11 or newer, but '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)" >&2; \
		echo "Name another one, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	@touch .venv/.made $@
