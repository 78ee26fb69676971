PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# The tests read real chat templates from TRL's files, and never import it.
INSTALL_TEMPLATES := pip install --quiet --no-deps trl==1.21.0
IN_PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-docs test-install test-lowest lint bench gpu-check stress gallery reference results verl-env test-verl test-gpu-check

demo: .venv/.installed
	$(BIN)/gridsafe tiny-model runs/tiny-model
	$(BIN)/gridsafe train Maze --model runs/tiny-model --config demo --out runs/demo
	$(BIN)/gridsafe gif runs/demo

test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest $(IN_PARALLEL)

test-docs: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest $(IN_PARALLEL) tests/slow/test_docs.py

test-install: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest $(IN_PARALLEL) tests/slow/test_install.py

test-lowest: .venv-lowest/.installed
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest $(IN_PARALLEL)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed
	$(INSTALL) --editable ".[bench]"
	@for part in common envs trainer sampling probes serving baselines solver maps studies; do $(BIN)/python benchmarks/$$part.py || exit; done

# This installs nothing, so that it needs no network. It runs the checkout's code on .venv, or else on PYTHON.
gpu-check:
	PYTHONPATH="$(CURDIR)/envs:$(CURDIR)/llm_agent:$(CURDIR)/verl_recipes$${PYTHONPATH:+:$$PYTHONPATH}" \
	$(if $(and $(filter file,$(origin PYTHON)),$(wildcard $(BIN)/python)),$(BIN)/python,$(PYTHON)) benchmarks/gpu_check.py $(ARGS)

stress: .venv/.installed
	$(BIN)/python -m stress

reference: .venv/.installed
	$(BIN)/python docs/keywords.py
	$(BIN)/python docs/reference.py
	$(BIN)/python docs/api.py

gallery: .venv/.installed
	$(BIN)/python docs/gallery.py

results: .venv/.installed
	$(BIN)/python -m experiments.baselines

verl-env: .venv-verl/.installed

test-verl: .venv-verl/.installed
	cd verl_recipes && scripts/loopback.sh ../.venv-verl/bin/pytest

test-gpu-check: .venv-verl/.installed
	verl_recipes/scripts/loopback.sh $(MAKE) gpu-check PYTHON=.venv-verl/bin/python ARGS=--toy

# Each dependency at the floor that pyproject.toml declares, but for torch, which constraints.txt pins.
.venv-lowest/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | grep -vE '^(torch|hatchling)' | sed 's/>=/==/' > .venv-lowest/floors.txt
	.venv-lowest/bin/pip install --quiet --constraint constraints.txt --constraint .venv-lowest/floors.txt --editable ".[llm,sb3,dev]"
	.venv-lowest/bin/python -m $(INSTALL_TEMPLATES)
	touch $@

# vLLM needs CUDA's torch, so it lies apart, without its dependencies. Only the tests of how it is called see it.
.venv-verl/.installed: pyproject.toml verl_recipes/pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-verl
	.venv-verl/bin/pip install --quiet --constraint constraints.txt --editable . --editable "verl_recipes[dev]"
	.venv-verl/bin/pip install --quiet --no-deps --upgrade --target .venv-verl/vllm vllm==0.24.0 xgrammar==0.2.1 apache-tvm-ffi==0.1.9
	touch $@

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("GridSafe needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing GridSafe and its dependencies into .venv. This takes a few minutes, once." >&2
	$(INSTALL) --editable ".[llm,sb3,dev]"
	$(BIN)/python -m $(INSTALL_TEMPLATES)
	touch $@
