# Each target sets up what it needs: uv in .tools, and the locked packages in .venv, on the Python
# that .python-version names.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
INSTALL := $(UV) pip install -q --python .venv --constraint requirements.lock --editable .
DEVELOP := $(INSTALL) --requirement pyproject.toml --all-extras --group dev

.PHONY: demo test lint wheel peers lock

demo: .venv
	$(INSTALL)
	$(BIN)/bandwise demo

test: lint
	$(BIN)/pytest -q -n 2

lint: .venv
	$(DEVELOP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The Python packages that benchmarks/ compares with.
peers: .venv
	$(DEVELOP) --group peers

lock: $(UV)
	$(UV) pip compile -q pyproject.toml --all-extras --group dev --group peers --universal \
		--upgrade --python-version 3.15 --no-annotate --output-file requirements.lock

# Install the wheel without extras in an empty environment outside the checkout, and run the demo.
wheel: $(UV)
	set -e; uv=$$PWD/$(UV); dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; \
	$$uv build -q --wheel --out-dir "$$dir"; $$uv venv -q "$$dir/env"; cd "$$dir"; \
	$$uv pip install -q --python env bandwise-*.whl; \
	env/bin/bandwise demo; test -s bandwise-demo.png

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install -q "uv>=0.14"

.venv: | $(UV)
	$(UV) venv -q .venv
