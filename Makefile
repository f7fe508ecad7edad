PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: lab test lint notebooks site bench setup

lab: $(READY)  ## open JupyterLab on the first notebook
	$(BIN)/compatkit lab notebooks

test: $(READY)  ## all tests, and every notebook under strict nbval
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(READY)  ## re-record the stored outputs
	$(BIN)/compatkit record notebooks

site: $(READY)  ## the course and the atlas as static HTML, in site/
	$(BIN)/compatkit site notebooks site

bench: $(READY)
	for script in benchmarks/bench_*.py; do $(BIN)/python $$script || exit; done

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
