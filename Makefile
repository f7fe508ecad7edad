PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# The releases notebook compares Paddle with an earlier Paddle, in a second environment.
OLD := .venv-paddle-3.2.0
export COMPATKIT_OLD_PADDLE := $(CURDIR)/$(OLD)/bin/python
# The ported transforms are tested against torchvision, which is kept out of the environment.
VISION := .venv-torchvision
export COMPATKIT_TORCHVISION := $(CURDIR)/$(VISION)/site-packages
# One test file for each part of the kit, the slowest first.
PARTS := cpp browser record ports compare_models audit search trace sweep widgets teaching \
	atlas_known convert_weights verdicts randomness second_runs folder scripts files processes storage views course

.PHONY: lab test quick processors lint notebooks translations site bench setup

lab: $(READY)  ## open JupyterLab on the first notebook
	env -u COMPATKIT_OLD_PADDLE $(BIN)/compatkit lab notebooks $(ARGS)

test: $(READY) $(OLD)/.ready $(VISION)/.ready  ## all tests, and every notebook under strict nbval
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

quick: $(READY)  ## the first test of each part, and the first notebook: about two minutes
	$(BIN)/pytest -n 2 --quick $(foreach part,$(PARTS),$(wildcard tests/*/test_$(part).py)) notebooks/00_start.ipynb $(ARGS)

processors: $(READY) $(OLD)/.ready  ## every notebook as older x86 processors would run it
	bash .ci/processor avx2 $(BIN)/pytest -n 2 notebooks $(ARGS)
	bash .ci/processor sse4 $(BIN)/pytest -n 2 notebooks $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(READY) $(OLD)/.ready  ## re-record the stored outputs
	$(BIN)/compatkit record notebooks

translations: $(READY)  ## update the catalogues and the Chinese pages, and list what is untranslated
	$(BIN)/python -m compatkit.course.upkeep

site: $(READY)  ## the course, the manual and the atlas as static HTML, in site/
	$(BIN)/compatkit site notebooks site

bench: $(READY)
	for script in benchmarks/bench_*.py; do $(BIN)/python $$script || exit; done

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	bash .ci/torch $(BIN)/python
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@

$(OLD)/.ready:
	$(PYTHON) -m venv $(OLD)
	$(OLD)/bin/pip install paddlepaddle==3.2.0 setuptools
	touch $@

# Its native ops do not load beside torch's CPU build, and the tests need none of them.
$(VISION)/.ready: | $(READY)
	$(BIN)/pip install --no-deps --upgrade --target $(COMPATKIT_TORCHVISION) torchvision==0.28.0
	: > $(COMPATKIT_TORCHVISION)/torchvision/_meta_registrations.py
	touch $@
