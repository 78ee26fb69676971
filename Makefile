PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench gallery results verl-env test-verl

demo: .venv/.installed
	$(BIN)/gridsafe tiny-model runs/tiny-model
	$(BIN)/gridsafe train Maze --model runs/tiny-model --config configs/demo.toml --out runs/demo
	$(BIN)/gridsafe gif runs/demo

test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed
	$(INSTALL) --editable ".[bench]"
	$(BIN)/python benchmarks/envs.py
	$(BIN)/python benchmarks/baselines.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/trainer.py

gallery: .venv/.installed
	$(BIN)/python docs/gallery.py

results: .venv/.installed
	$(BIN)/python -m experiments.baselines

verl-env: .venv-verl/.installed

test-verl: .venv-verl/.installed
	cd verl_recipes && scripts/loopback.sh ../.venv-verl/bin/pytest

# vLLM's wheel is only read, by the tests of how it is called.
.venv-verl/.installed: pyproject.toml verl_recipes/pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-verl
	.venv-verl/bin/pip install --quiet --constraint constraints.txt --editable . --editable "verl_recipes[dev]"
	.venv-verl/bin/pip download --quiet --no-deps --only-binary :all: --dest .venv-verl vllm==0.24.0
	touch $@

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("GridSafe needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing GridSafe and its dependencies into .venv. This takes a few minutes, once."
	$(INSTALL) --editable ".[llm,sb3,dev]"
	touch $@
