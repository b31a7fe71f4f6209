PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode
PYTEST := pytest -n 2 --dist loadgroup -rs
OLDEST_AIRFLOW := 3.3.0

# Nothing here touches the Airflow home or the settings of whoever runs it.
export AIRFLOW_HOME := $(CURDIR)/.venv/airflow

.PHONY: demo test test-oldest lint docs bench ui install system-parts mysql-provider

demo: .venv/.product
	$(BIN)/airflow edu demo

test: install mysql-provider .venv-dbt/.done
	$(BIN)/$(PYTEST) $(TESTS)

test-oldest: .venv-oldest/.done system-parts
	.venv-oldest/bin/$(PYTEST) $(OLDEST_TESTS)
OLDEST_TESTS ?= tests/unit/test_model.py tests/unit/test_package.py tests/unit/test_sql.py \
	tests/unit/test_flow.py tests/unit/core/test_loading.py tests/unit/operators/test_cleanup.py \
	tests/system/test_aql_examples.py tests/system/test_feeds.py tests/system/test_clearing.py \
	-k "not (snowflake or redshift or custom_users)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --keep-going docs docs/_build

bench: install .venv-peers/.done
	@sh tests/system-parts.sh rclone
	$(BIN)/python -m compileall -q airflow_provider_edu
	$(BIN)/python -m tests.benchmarks $(JOBS)

ui: install
	$(BIN)/python -m tests.ui

install: .venv/.development

system-parts:
	@sh tests/system-parts.sh

# Apart from the other tools, since it compiles against a library that the machine may lack.
mysql-provider: install system-parts
	-@! pkg-config --exists libmariadb 2>/dev/null || $(UV) pip install --quiet --python .venv --constraint constraints.txt --group mysql

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

.venv/.product: pyproject.toml constraints.txt | $(UV)
	$(INSTALL) --python .venv --constraint constraints.txt --editable .
	@touch $@

.venv/.development: .venv/.product
	$(INSTALL) --python .venv --constraint constraints.txt --editable '.[all]' --group dev
	@touch $@

# dbt and Airflow want different versions of several libraries.
.venv-dbt/.done: tests/dbt-requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv-dbt
	$(INSTALL) --python .venv-dbt --requirement tests/dbt-requirements.txt
	@touch $@

.venv-peers/.done: tests/benchmarks/peer-requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(INSTALL) --python .venv-peers --requirement $<
	@touch $@

.venv-oldest/.done: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv-oldest
	$(UV) pip install --quiet --python .venv-oldest --editable '.[all]' --group dev apache-airflow==$(OLDEST_AIRFLOW)
	@touch $@
