PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
LAYERS := analysis cli dashboard flows lib tasks warehouse
BENCHMARKS := information land_model attribution verdicts evaluate mixtures sensitivity ingest ingest_scale granules \
	sparse_gp drought paper study dashboard

.PHONY: install demo test test-long lint bench docs

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,dask,grib]'
	touch $@

demo: install
	$(BIN)/landaudit demo

# Three processes fill two cores, since many tests wait for a server or a schedule.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile

test-long: install
	$(BIN)/pytest --numprocesses 2 -m long

bench: install
	set -e; for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py; done

docs: install
	$(BIN)/python -P -m landaudit.warehouse.dictionary > docs/data-dictionary.md
	$(BIN)/python -P -m landaudit.warehouse.reference > docs/reference.md

lint: install .typecheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=.typecheck $(BIN)/mypy -p landaudit
	PYTHONPATH=.typecheck $(BIN)/lint-imports

# mypy and import-linter cannot follow setuptools' package-dir, so they get the installed shape as links.
.typecheck:
	mkdir -p $@/landaudit
	touch $@/landaudit/__init__.py
	for layer in $(LAYERS); do ln -s ../../$$layer $@/landaudit/$$layer; done
