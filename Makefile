PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TEXT_MODEL := $(VENV)/all-MiniLM-L6-v2
# A command to run the tests under, such as one that cuts off the network.
SANDBOX ?=

.PHONY: demo test test-slow lint docs install constraints

demo: install
	$(BIN)/python sweeps/cost_grid.py

test: install
	$(SANDBOX) $(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: install $(TEXT_MODEL)
	NODECWR_TEST_TEXT_MODEL=$(abspath $(TEXT_MODEL)) $(SANDBOX) $(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

# The site is written to build/docs. `mkdocs serve` shows it with a working search.
docs: install
	$(BIN)/mkdocs build --strict

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	@echo "Installing into $(VENV); the first time takes a few minutes."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

$(TEXT_MODEL): | $(VENV)/installed
	$(BIN)/hf download sentence-transformers/all-MiniLM-L6-v2 --quiet --local-dir $@.part \
		--include '*.json' --include model.safetensors --include vocab.txt
	mv $@.part $@

# Pin what is installed now. A local tag such as +cpu would tie the pin to one index.
constraints:
	$(BIN)/pip freeze --all --exclude-editable --exclude pip | sed 's/+.*//' > constraints.txt
