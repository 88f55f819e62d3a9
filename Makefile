# make demo   installs dprun into .venv, and runs a short MD in LAMMPS and in ASE
# make test   installs it with the development tools into build/venv, and runs every check
PYTHON ?= python3
DEV := $(CURDIR)/build/venv/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find plugin lmp_src -type f ! -name '*.pyc')
CXX_SOURCES := $(shell find plugin lmp_src tests -name '*.cpp' -o -name '*.c' -o -name '*.h')

.PHONY: demo test lint format clean

demo: .venv/installed
	cd examples/lammps && ../../.venv/bin/lmp -in in.nve -log none
	.venv/bin/python examples/ase/nve.py

.venv/installed: $(SOURCES)
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet ".[lammps]"
	touch $@

test: lint
	$(DEV)/pytest -n auto $(TESTS)

lint: build/venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: build/venv/tools
	$(DEV)/ruff format .
	$(DEV)/clang-format -i $(CXX_SOURCES)

build/venv/tools: requirements-dev.txt
	test -d build/venv || $(PYTHON) -m venv build/venv
	$(DEV)/pip install --quiet -r requirements-dev.txt
	touch $@

build/venv/installed: build/venv/tools $(SOURCES)
	PATH="$(DEV):$$PATH" pip install --quiet --no-build-isolation --editable ".[lammps]" \
	    -Cbuild-dir=build/cmake -Ccmake.define.DPRUN_WERROR=ON
	touch $@

clean:
	rm -rf .venv build dist
