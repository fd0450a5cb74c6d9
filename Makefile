PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt
TEST_PACKAGES := openssh-server redis-server postgresql postgresql-postgis cgi-mapserver mapserver-bin gdal-bin python3-gdal mdbtools chromium curl
FAULTS := hss_assets_tests/faults
VIEWER := hss_assets/server/viewer_files
CESIUM := cesium-$(shell sed -n 's/.*"cesium": "\(.*\)".*/\1/p' package.json)

.PHONY: run install wheel test test-long bench docs lint test-tools constraints

run: install
	$(BIN)/hss --data data up

# proj-data holds the datum grids, without which older national systems are a few metres less accurate.
install: .venv/installed $(VIEWER)/$(CESIUM)
	@$(BIN)/python -m compileall -q hss_assets
	@scripts/debian-packages proj-data

wheel: $(BIN)/uv $(VIEWER)/$(CESIUM)
	@test -d $(VIEWER)/$(CESIUM)
	$(BIN)/uv build --quiet --wheel

test: lint test-tools
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

test-long: test-tools .tools/minio/bin/minio .tools/qgis/bin/qgis .tools/validator/node_modules
	$(BIN)/pytest -m long --timeout 0 --numprocesses 2 --dist loadfile --ignore $(FAULTS)/test_soak.py
	FUZZ_SECONDS=20 $(BIN)/pytest --timeout 0 --numprocesses 2 -rP $(FAULTS)/test_fuzz.py
	SOAK_FAULTS=200 $(BIN)/pytest -m long --timeout 0 --capture no $(FAULTS)/test_soak.py

# Rewrites docs/benchmarks.md. For a part: make bench ONLY="city viewer"
bench: test-tools
	$(BIN)/python benchmarks/everything.py $(ONLY)

# Rewrites docs/reference.md.
docs: .venv/installed
	$(BIN)/python scripts/reference.py

lint: .venv/installed-for-tests node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@if [ -e node_modules/installed ] || [ -n "$$CI" ]; then \
	node_modules/.bin/eslint $(VIEWER) && node_modules/.bin/prettier --log-level warn --check $(VIEWER); fi

test-tools: install .venv/installed-for-tests node_modules/installed .tools/seaweedfs/bin/weed
	@scripts/debian-packages $(TEST_PACKAGES)

# Pin every dependency at its newest version.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --upgrade --extra test --no-header --no-annotate pyproject.toml -o constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hss needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(PIP) --editable .
	@touch $@

.venv/installed-for-tests: .venv/installed
	$(PIP) --editable '.[test]'
	@touch $@

$(VIEWER)/$(CESIUM):
	@scripts/fetch-cesium $@ || echo "CesiumJS was not fetched, so the viewer will load it from a CDN." >&2

node_modules/installed: package.json
	@if command -v npm >/dev/null; then npm install --silent --no-package-lock --no-audit --no-fund && touch $@; \
	else echo "npm is missing, so the browser tests will skip." >&2; fi

# The sharp that it asks for downloads its library in a script; a later one is whole in its package.
.tools/validator/node_modules:
	@mkdir -p .tools/validator
	@echo '{"overrides": {"sharp": "0.33.5"}}' > .tools/validator/package.json
	@if command -v npm >/dev/null; then \
	npm install --silent --prefix .tools/validator --no-package-lock --no-audit --no-fund --ignore-scripts \
	3d-tiles-validator@0.6.1; fi

# From conda-forge, each in a folder of its own.
conda = @if command -v micromamba >/dev/null; then micromamba create -q -y -p "$(CURDIR)/.tools/$(1)" -c conda-forge $(2); \
	else echo "micromamba is missing, so the tests that need $(1) will skip." >&2; fi

.tools/seaweedfs/bin/weed:
	$(call conda,seaweedfs,seaweedfs)

.tools/minio/bin/minio:
	$(call conda,minio,'minio-server<2025.02')

.tools/qgis/bin/qgis:
	$(call conda,qgis,qgis=3.44)
