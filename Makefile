PYTHON ?= python3
# Nothing is compiled at install, so every process would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
PACKAGES := infra proxy api streams engine schemas

.PHONY: setup demo demo-kafka kafka lint test test-short test-long test-real test-pi simulate fuzz chaos bench bench-mcp bench-all constraints

# The demo leaves out the tools for testing, which are half of the install.
PROFILE := $(if $(filter-out demo demo-kafka kafka,$(or $(MAKECMDGOALS),setup)),dev,run)

setup: .venv/.installed-$(PROFILE)

.venv/.installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.$(if $(filter dev,$*),[dev])'
	mkdir -p .venv/typing/holdgate
	for package in $(PACKAGES); do ln -sfn ../../../$$package .venv/typing/holdgate/$$package; done
	touch .venv/.installed-run $@

demo: setup
	$(BIN)/holdgate demo

demo-kafka: setup
	$(BIN)/python -m holdgate.infra.kafka --port 0 -- $(BIN)/holdgate demo

kafka: setup
	$(BIN)/python -m holdgate.infra.kafka

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.venv/typing $(BIN)/lint-imports

# Side by side, since the tests spend much of their time waiting.
test: setup
	$(MAKE) --no-print-directory --keep-going -j 2 lint test-short

test-short: setup
	$(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder -m "not long"

test-long: setup
	$(BIN)/pytest -q -n 2 --dist loadfile -m long

# REAL goes to pytest, as in `make test-real REAL="-k codex"`.
test-real: setup
	$(BIN)/python -m tests.real -q -n 2 $(REAL)

test-pi: test-real

SEEDS ?= 250

simulate: setup
	HOLDGATE_SEEDS=$(SEEDS) $(BIN)/pytest -q -n 2 tests/simulation

FUZZ_SECONDS ?= 45
FUZZ_TARGETS ?= $(shell $(BIN)/python -c 'from tests.fuzz import TARGETS; print(*TARGETS)')

fuzz: setup
	$(BIN)/python -m pip install --quiet atheris==3.0.0
	for target in $(FUZZ_TARGETS); do $(BIN)/python -m tests.fuzz $$target -max_total_time=$(FUZZ_SECONDS) || exit; done

chaos: setup
	$(BIN)/pytest -q -s tests/chaos/full.py

bench: setup build/peer/bin/litellm
	$(BIN)/python -m tests.bench.compare
	$(BIN)/python -m tests.bench.live

bench-mcp: setup build/mcp-peer/bin/mcpgateway
	$(BIN)/python -m tests.bench.mcp

bench-all: bench bench-mcp
	for name in decisions holds scaling flood buffers audit replay suggest growth limits classify hook readers; do \
		$(BIN)/python -m tests.bench.$$name || exit; \
	done

build/peer/bin/litellm:
	$(PYTHON) -m venv build/peer
	build/peer/bin/python -m pip install --quiet 'litellm[proxy]==1.108.22'

# ContextForge needs Python 3.12 or 3.13.
build/mcp-peer/bin/mcpgateway:
	micromamba create -qy -p $(CURDIR)/build/mcp-peer --override-channels -c conda-forge python=3.12 pip
	build/mcp-peer/bin/python -m pip install --quiet mcp-contextforge-gateway==1.1.0

# Pins whatever pyproject.toml resolves to today.
constraints:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/python -m pip install --quiet --editable '.[dev]'
	build/pins/bin/python -m pip freeze --exclude-editable > constraints.txt
	rm -rf build/pins
