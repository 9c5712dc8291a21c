PYTHON ?= python3
BIN := .venv/bin
# Running needs less than testing, which has every extra but torch.
READY := .venv/.ready
READY_TO_TEST := .venv/.ready-to-test
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: quickstart test test-all lint benchmark lock

quickstart: $(READY)
	$(BIN)/python -m dcjax.main --config=configs/quickstart.py

test: $(READY_TO_TEST)
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-all: $(READY_TO_TEST)
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(READY_TO_TEST)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(READY)
	$(BIN)/python benchmarks/networks.py
	$(BIN)/python benchmarks/pipeline.py
	$(BIN)/python benchmarks/commands.py

# Needs uv. It keeps the versions that are locked, unless pyproject.toml rules them out.
lock:
	$(COMPILE) --extra dev --extra onnx --extra tfds pyproject.toml -o requirements-dev.lock
	$(COMPILE) --constraint requirements-dev.lock pyproject.toml -o requirements.lock

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dcjax needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

$(READY_TO_TEST): $(READY) requirements-dev.lock
	$(BIN)/pip install --quiet --no-deps --no-compile --requirement requirements-dev.lock
	touch $@
