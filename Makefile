PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test quick bench lint format

demo: $(INSTALLED)
	$(BIN)/python scripts/loopback.py $(BIN)/zoo train \
		--env CartPole-v1 --model zoo_fc --steps 30000 --seed 0

test: $(INSTALLED)
	$(BIN)/pytest

quick: $(INSTALLED)
	$(BIN)/pytest -m "not slow"

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python scripts/loopback.py $(BIN)/python -m benchmarks $(ONLY)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,examples,onnx,tf]"
	touch $@
