PYTHON ?= python3
ARGS ?=
UV_VERSION := 0.14.0
BIN := .venv/bin
READY := .venv/.ready

.PHONY: help setup reproduce test lint test-browser test-wheel test-lowest lab data bench site refresh lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s%s\n", $$1, $$2 }' Makefile

setup: $(READY) ## Build .venv from the lock file

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "uwbkit needs Python 3.11 or later: try make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv==$(UV_VERSION)
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode -r requirements.lock
	$(BIN)/uv pip install --quiet --python .venv --no-deps --editable .
	touch $@

reproduce: $(READY) ## Run the notebooks into results/; pass options as ARGS="02 --quick"
	$(BIN)/uwbkit reproduce $(ARGS)

lint: $(READY) ## Check style, types and the import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint ## Lint, run the tests, and check the notebooks' outputs from an empty cache
	$(BIN)/pytest --nbval tests notebooks

test-browser: $(READY) ## Move a slider and save a track in real JupyterLab (needs Chromium)
	$(BIN)/pytest -m browser tests/test_browser*.py

test-wheel: $(READY) ## Install the wheel in a new environment, and use it there
	$(BIN)/pytest -m wheel tests/test_wheel.py

test-lowest: $(READY) ## Run the quick notebooks on the oldest libraries that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python .venv .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct \
		--only-binary :all: --no-binary uwbkit --editable '.[ros]'
	.venv/lowest/bin/uwbkit reproduce --quick --out .venv/lowest/results $(ARGS)

lab: $(READY) ## Open the notebooks in JupyterLab
	$(BIN)/jupyter lab

data: $(READY) ## Download the measured data sets
	$(BIN)/uwbkit data

bench: $(READY) ## Print speed ratios and peak memory
	-$(BIN)/uv pip install --quiet --python .venv --only-binary gtsam \
		--constraints requirements.lock -r pyproject.toml --extra bench
	$(BIN)/python -m tools.speed $(ARGS)

site: $(READY) ## Build the notebooks, ledger, docs and API reference into site/
	$(BIN)/python -m tools.site

refresh: $(READY) ## Rewrite the committed notebook outputs, the ledger and the leaderboard
	$(BIN)/python -m tools.refresh $(ARGS)

lock: $(READY) ## Rewrite requirements.lock from pyproject.toml
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--fork-strategy fewest --no-header --no-annotate --output-file requirements.lock
