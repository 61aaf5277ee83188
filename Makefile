# Each target installs what it needs into .venv, so a machine needs only Python 3.11 or later, and make.
PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := pip install --quiet --disable-pip-version-check
INSTALL := $(BIN)/python -m $(PIP_INSTALL) --constraint constraints.txt

.PHONY: demo test test-fast test-newest-python test-newest-dependencies test-live test-vllm test-training test-agents test-all-agents bench bench-probes bench-misses bench-scale fuzz bench-migration lint docs

demo: .venv/product
	$(BIN)/tapbench demo $(ARGS)

test: .venv/dev
	$(BIN)/pytest -q --numprocesses auto $(ARGS)

test-fast: .venv/dev
	$(BIN)/pytest -q --numprocesses auto --no-processes $(ARGS)

# Not in CI. Each makes its environment anew. NEWEST_PYTHON=python3.15 names an interpreter; without it, micromamba
# fetches the newest stable one from conda-forge.
NEWEST := .venv/newest
test-newest-python:
	rm -rf $(NEWEST)/python $(NEWEST)/interpreter
	$(if $(NEWEST_PYTHON),,micromamba create --yes --quiet --prefix "$(CURDIR)/$(NEWEST)/interpreter" --channel conda-forge python)
	$(or $(NEWEST_PYTHON),$(NEWEST)/interpreter/bin/python) -m venv $(NEWEST)/python
	$(NEWEST)/python/bin/python --version
	$(NEWEST)/python/bin/python -m $(PIP_INSTALL) --constraint constraints.txt --editable '.[dev]'
	$(NEWEST)/python/bin/pytest -q --numprocesses auto $(ARGS)

test-newest-dependencies:
	$(PYTHON) -m venv --clear $(NEWEST)/dependencies
	$(NEWEST)/dependencies/bin/python -m $(PIP_INSTALL) --editable '.[dev]'
	@echo "Not as in constraints.txt:"
	@$(NEWEST)/dependencies/bin/python -m pip freeze --exclude-editable \
		| awk -F '==| ' '{ gsub(/[._]/, "-", $$1); pin = tolower($$1) "==" $$2 } NR == FNR { pinned[pin]; next } !(pin in pinned) { print pin }' constraints.txt -
	$(NEWEST)/dependencies/bin/pytest -q --numprocesses auto $(ARGS)

test-live: .venv/dev
	bash tests/live/prepare.sh
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal --timeout 900 -m live tests/live tests/web/test_live_runs.py $(ARGS)

# Not in CI: it installs 2 GB. vLLM's own server runs on the CPU, with a stand-in for its GPU worker.
test-vllm: .venv/dev
	bash tests/live/vllm/install.sh
	$(BIN)/pytest -q -m vllm tests/live $(ARGS)

# Not in CI: it installs PyTorch and TRL, and trains SmolLM2-135M for one step on each kind of training set.
test-training: .venv/dev
	bash tests/live/training/run.sh

# Linux only. Real agents run in a network namespace that has only loopback.
ONLY_LOOPBACK := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -
test-agents: .venv/dev
	bash tests/agents/prepare.sh claude codex opencode hermes
	$(ONLY_LOOPBACK) $(BIN)/pytest -q --numprocesses auto --dist loadgroup -m 'agents and not more_agents' tests/agents $(ARGS)

# Not in CI: four more agents, and whole batteries.
test-all-agents: .venv/dev
	bash tests/agents/prepare.sh claude codex opencode hermes qwen pi aider openclaw
	$(ONLY_LOOPBACK) $(BIN)/pytest -q -m agents tests/agents $(ARGS)

# Linux only, and needs nginx. uv installs each of the other peers outside the repository.
bench: .venv/product
	$(INSTALL) uv
	$(BIN)/python -m benchmarks $(ARGS)

bench-probes: .venv/dev
	bash tests/live/prepare.sh
	$(BIN)/python -m benchmarks.probe_cost $(ARGS)

bench-misses: .venv/dev
	$(BIN)/python -m benchmarks.miss_cost $(ARGS)

# Linux only. It needs 4 GB in the temporary folder.
bench-scale: .venv/dev
	$(BIN)/python -m benchmarks.scale $(ARGS)

# Not in CI. SECONDS is for each of the three fuzzers. It fails while .venv/fuzz holds an input that broke a promise.
SECONDS ?= 60
fuzz: .venv/dev
	$(INSTALL) atheris
	for name in wire journal importers; do $(BIN)/python -m tests.fuzz $$name .venv/fuzz -max_total_time=$(SECONDS) || exit; done
	! ls .venv/fuzz | grep -e -crash-

# Linux only. It needs the repository's history, and 7 GB in the temporary folder.
bench-migration: .venv/dev
	$(BIN)/python -m benchmarks.migration $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/product
	$(BIN)/python -m reference

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tapbench needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/product: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing tapbench into .venv; this takes a minute the first time."
	$(INSTALL) --editable .
	@touch $@

.venv/dev: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing tapbench and its test tools into .venv; this takes a few minutes the first time."
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/product
