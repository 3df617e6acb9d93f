PYTHON ?= python3
BIN := .venv/bin
PACKAGES := assets data_lake models pipelines

.PHONY: install demo lint test bench faults

install: .venv/installed

demo: install
	$(BIN)/winnowrec demo

lint: install .links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix -p winnowrec.,$(PACKAGES))
	$(BIN)/mypy benchmarks/*.py
	PYTHONPATH=.links $(BIN)/lint-imports --no-cache

test: lint
	$(BIN)/pytest

# On a quiet machine. docs/benchmarks.md has the longer ones.
bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python benchmarks/suite.py
	$(BIN)/python benchmarks/neighbours.py 20000 40000
	$(BIN)/python benchmarks/many_runs.py

faults: install
	KILLS=50 $(BIN)/pytest tests/pipelines/test_faults.py

# `dagster asset materialize` reads no file to find the definitions, only this variable.
.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' || { \
		echo 'winnowrec needs Python 3.11 to 3.13, since gensim has no build for 3.14.' \
			'Name one, as in: make PYTHON=python3.13' >&2; exit 1; }
	$(PYTHON) -m venv .venv
	@echo 'Installing about 7 GB, most of it torch. This takes a few minutes.'
	$(BIN)/pip install --quiet --editable '.[dev]'
	grep -q DAGSTER_CLI $(BIN)/activate || \
		echo 'export DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME=winnowrec.pipelines.definitions' >> $(BIN)/activate
	touch $@

# mypy and import-linter cannot follow setuptools' package-dir, so they get the wheel's layout as links.
.links:
	mkdir -p .links/winnowrec
	for package in $(PACKAGES); do ln -s ../../$$package .links/winnowrec/$$package; done
