PYTHON ?= python3
VENV ?= .venv
DEVICE ?= cpu
ARGS ?= --dataset digits
TORCH := torch==2.13.0
FLOORS_VENV ?= .venv-floors
UNPINNED ?=
CPU_INDEX := https://download.pytorch.org/whl/cpu

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install
INSTALLER ?= $(PIP)
INSTALLED := $(VENV)/.installed

.PHONY: run install test test-floors install-floors test-gpu check-cuda benchmark lint ui

run: $(INSTALLED)
	$(BIN)/python -m pyro_gsnn.fit $(ARGS)

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal

test-floors: install-floors
	$(FLOORS_VENV)/bin/python -m pytest -n 2 --dist worksteal

# UNPINNED=torch keeps the torch that is already there: the floor's wheel for Linux is a CUDA build.
install-floors:
	test -x $(FLOORS_VENV)/bin/pip || $(PYTHON) -m venv $(FLOORS_VENV)
	$(FLOORS_VENV)/bin/python .ci/floors.py $(UNPINNED) > $(FLOORS_VENV)/floors.txt
	$(FLOORS_VENV)/bin/python -m pip install -e ".[test]" -c $(FLOORS_VENV)/floors.txt

test-gpu: $(INSTALLED)
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU.')"
	$(BIN)/python -m pytest -k "cuda or gpu"

check-cuda: $(INSTALLED)
	$(BIN)/python -m experiments.check_cuda

benchmark: $(INSTALLED)
	$(BIN)/python -m experiments.benchmark --device $(DEVICE) $(if $(ONLY),--only $(ONLY))

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: $(INSTALLED)
	$(BIN)/python -m pyro_gsnn ui

# torch goes first, or pip would take the newest CUDA build: gigabytes that only a GPU needs. Without a GPU,
# the CPU build is sought in pip's own sources, then briefly in PyTorch's index; failing both, any build does.
$(INSTALLED): pyproject.toml
	@test -x $(BIN)/pip || $(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Python 3.11 or newer is needed: make PYTHON=python3.11')"
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -c "import torch" 2>/dev/null \
	  || { test "$$(uname)" = Linux && ! nvidia-smi -L >/dev/null 2>&1 && { \
	       $(PIP) $(TORCH)+cpu 2>/dev/null \
	       || $(PIP) --no-deps --retries 0 --timeout 10 --index-url $(CPU_INDEX) $(TORCH)+cpu 2>/dev/null; }; } \
	  || $(PIP) $(TORCH)
	$(INSTALLER) -e ".[dev]"
	touch $@
