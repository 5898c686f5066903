# Each target sets up .venv first, from the locked versions. The demo needs only the product.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
ifeq ($(shell command -v uv),)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
else
INSTALL := uv pip install --quiet --compile-bytecode --python $(BIN)/python
endif

.PHONY: install demo test test-all lint bench lock

install: .venv/installed

demo: .venv/product
	$(BIN)/taxi demo

test: install
	$(PYTEST) -m 'not (slow or browser or fault or server)' $(TESTS)

test-all: install .venv/dbt
	$(PYTEST) $(TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32

bench: install
	$(BIN)/python -m taxi_assets_tests.benchmarks

lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header \
		--no-annotate --quiet --output-file requirements.lock

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: EXTRAS := [sqlserver,postgres,kafka,s3,test,lint]
.venv/product .venv/installed: pyproject.toml requirements.lock | .venv/pyvenv.cfg
	$(INSTALL) --constraint requirements.lock --editable '.$(EXTRAS)'
	$(BIN)/python -m compileall -q taxi_assets
	touch .venv/product $@

# Apart from the rest, since dbt needs older versions of some libraries. Only one test uses it.
.venv/dbt: examples/team/requirements.lock .venv/installed
	rm -rf $@
	$(INSTALL) --no-deps --target $@ --requirement $<
