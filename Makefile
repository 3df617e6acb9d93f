PYTHON ?= $(shell command -v python3.14 || echo python3)
BIN := .venv/bin
PACKAGES := assets data_lake models pipelines
# Each test gets one thread, or they would hold each other up. Some only wait, so three share 2 cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist worksteal

.PHONY: install venv demo lint test test-slow bytecode bench faults

install: .venv/installed

# An empty environment, in which to install another build of torch first.
venv: $(BIN)/pip

demo: install
	$(BIN)/winnowrec demo

lint: install .links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix -p winnowrec.,$(PACKAGES))
	$(BIN)/mypy benchmarks/*.py
	PYTHONPATH=.links $(BIN)/lint-imports --no-cache

test: lint bytecode
	$(PYTEST) -m 'not slow'

test-slow: bytecode
	$(PYTEST) -m slow

# Each process would compile our code anew wherever Python writes none.
bytecode: install
	$(BIN)/python -m compileall -q $(PACKAGES) tests

# On a quiet machine. docs/benchmarks.md has the longer ones.
bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python benchmarks/suite.py
	$(BIN)/python benchmarks/neighbours.py 20000 40000
	$(BIN)/python benchmarks/many_runs.py

faults: bytecode
	KILLS=50 FUZZ=20 $(PYTEST) -k 'test_faults or test_fuzzed or mid_read'

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' || { \
		echo 'winnowrec needs Python 3.14, since Dagster has no release for 3.15 yet.' \
			'Name it, as in: make PYTHON=python3.14' >&2; exit 1; }
	$(PYTHON) -m venv .venv

# Without --upgrade, pip keeps a torch that is there, such as a CPU build.
# `dagster asset materialize` reads no file to find the definitions, only this variable.
.venv/installed: pyproject.toml | $(BIN)/pip
	@echo 'Installing up to 7 GB, most of it torch and CUDA. This takes a few minutes.'
	$(BIN)/pip install --quiet --editable '.[dev]'
	grep -q DAGSTER_CLI $(BIN)/activate || \
		echo 'export DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME=winnowrec.pipelines.definitions' >> $(BIN)/activate
	touch $@

# mypy and import-linter cannot follow setuptools' package-dir, so they get the wheel's layout as links.
.links:
	mkdir -p .links/winnowrec
	for package in $(PACKAGES); do ln -s ../../$$package .links/winnowrec/$$package; done
