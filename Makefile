PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# For Safety-Gymnasium. Left empty, uv finds or downloads one.
PYTHON310 ?= $(shell pyenv prefix 3.10 2>/dev/null)

.PHONY: train docs test test-all test-libraries test-floors lint install benchmark lock safety-gymnasium

# Pass more flags as ARGS, as in: make train ARGS="--seed 1"
train: $(INSTALLED)
	$(BIN)/python scripts/train_cpo.py --env SafetyHalfCheetahVelocity-v1 $(ARGS)

# Compiled first, since the tests start hundreds of processes, and Python may be told to cache nothing.
test test-all: safety-gymnasium
	$(BIN)/python -m compileall -q safe_po envs/safe_po_envs tests/toys.py
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(SELECTED) $(ARGS)
test: SELECTED = -m "not slow"

# The simulators pin other versions than the lock file does, so they get an environment of their own.
test-libraries:
	$(PYTHON) -m venv $(VENV)-libraries
	$(VENV)-libraries/bin/python -m pip install --quiet --requirement tests/libraries/requirements.txt .
	$(VENV)-libraries/bin/python -m pip install --quiet --no-deps --requirement tests/libraries/without_dependencies.txt
	$(VENV)-libraries/bin/python -m pytest --confcutdir tests/libraries tests/libraries $(ARGS)

# Each library at the oldest version that setup.cfg allows.
test-floors:
	$(PYTHON) -m venv $(VENV)-floors
	sed -nE 's/^ +([a-z0-9-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' setup.cfg > $(VENV)-floors/floors.txt
	$(VENV)-floors/bin/python -m pip install --quiet --constraint $(VENV)-floors/floors.txt \
		'.[onnx,ray,video,tensorboard,mlflow,wandb,safety-gymnasium]' hypothesis pytest pytest-xdist
	$(VENV)-floors/bin/python -m pytest --numprocesses auto --maxprocesses 4 $(AT_THE_FLOORS) $(ARGS)
AT_THE_FLOORS := tests/test_floors.py tests/api/test_export.py tests/evaluation tests/cli tests/runs/test_trackers.py -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build

benchmark: safety-gymnasium
	$(BIN)/python -m benchmarks tables $(ARGS)

safety-gymnasium: $(INSTALLED)
	$(BIN)/safe-po setup safety-gymnasium $(if $(PYTHON310),--python "$(PYTHON310)")

install: $(INSTALLED)

$(INSTALLED): requirements.lock setup.cfg
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("safe_po needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.11")'
	@echo "Installing the pinned packages into $(VENV). This is done once, and takes a few minutes."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-build-isolation --constraint requirements.lock --editable '.[dev]'
	touch $@

# After changing versions in the environment, pin them. The CPU build's +cpu suffix is dropped.
lock:
	$(BIN)/python -m pip freeze --all --exclude-editable --exclude pip | sed 's/+cpu$$//' > requirements.lock
