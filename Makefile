PYTHON ?= python3
VENV = .venv
# `make test BIN=$CONDA_PREFIX/bin` uses an environment that you already have, and installs nothing.
BIN ?= $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet --constraint constraints.txt
needs = $(if $(filter $(VENV)/bin,$(BIN)),$(VENV)/has-$(1))
TORCH = $(shell grep '^torch==' constraints.txt)

.PHONY: demo test test-code test-notebooks lint paper reduced lab publish scoreboard seal benchmark

demo: $(call needs,test)
	$(BIN)/whm run demo

# Side by side, since the last test files leave a core idle.
test: $(call needs,test)
	$(MAKE) --jobs 2 test-code test-notebooks

test-code:
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-notebooks:
	@# On a copy, so that the notebooks' results do not replace yours in outputs/manual.
	copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && cp -R notebooks "$$copy" \
		&& $(BIN)/python -m pytest --quiet -p no:cacheprovider --nbval-lax --nbval-current-env "$$copy/notebooks"

lint: $(call needs,lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

paper reduced: $(call needs,chronos) $(call needs,finance)
	$(BIN)/whm run $@

lab: $(call needs,test)
	$(BIN)/jupyter lab

publish: $(call needs,test)
	$(BIN)/python -m whm_tools.batch.publish outputs/paper outputs/reduced

# After a change to a notebook or a parameter file that is meant for release.
seal: $(call needs,test)
	$(BIN)/python -m whm_tools.batch.publish --seal

# fev's own dependencies conflict with the pinned ones, so it gets an environment to itself.
TASKS ?= $(WHM_DATA_DIR)/scoreboard/tasks.yaml
scoreboard: .venv-scoreboard/has-fev
	.venv-scoreboard/bin/python benchmarks/scoreboard.py "$(TASKS)" $(OPTIONS)

.venv-scoreboard/has-fev: pyproject.toml
	$(MAKE) VENV=.venv-scoreboard .venv-scoreboard/has-torch
	.venv-scoreboard/bin/python -m pip install --quiet --editable ".[chronos]" "fev==0.10.0" "datasets<5"
	touch $@

# `make benchmark ROWS="start library"` runs only some rows.
benchmark: $(call needs,benchmarks)
	set -f && $(BIN)/python benchmarks/all.py $(ROWS)

$(VENV)/has-%: pyproject.toml constraints.txt | $(VENV)/has-torch
	$(PIP) --editable ".[$*]"
	touch $@

# On Linux, plain torch is a CUDA build of several GB. With no NVIDIA driver, look for the CPU
# build: first in pip's own registry, then in PyTorch's. Failing both, the rule above takes the other.
$(VENV)/has-torch:
	$(PYTHON) -c "import sys; sys.version_info < (3, 11) and sys.exit('Python 3.11 or later is needed: make PYTHON=python3.11')"
	$(PYTHON) -m venv $(VENV)
	@echo "Installing into $(VENV). The first time takes a few minutes."
	@[ "$$(uname)" != Linux ] || command -v nvidia-smi >/dev/null \
		|| $(PIP) --no-deps "$(TORCH)+cpu" 2>/dev/null \
		|| $(PIP) --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu "$(TORCH)" \
		|| echo "No CPU build of torch was found, so the default build will be installed."
	touch $@
