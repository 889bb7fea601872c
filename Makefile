# Every target sets up what it needs, in .venv and build/.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.?pp')
ALL_CPP := $(CPP) benchmarks/limits.cpp
INSTALL := $(BIN)/pip install --quiet --no-build-isolation --editable .
SUPPORTED_ISAS = $$($(BIN)/python -c 'from lmfast._cpu import supported; print(*supported)')

.PHONY: build quick demo test bench lint format clean
.PRECIOUS: .venv/%.group

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'

.venv/%.group: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@

.venv/built: $(CPP) CMakeLists.txt .venv/build.group
	$(INSTALL) -Cbuild-dir=build/release
	touch $@

build: .venv/built

# For daily work: one instruction set, and only the files that changed.
ISA ?= $(if $(filter x86_64,$(shell uname -m)),avx2,baseline)
quick: .venv/build.group
	rm -f .venv/built
	$(INSTALL) -Cbuild-dir=build/quick -Ccmake.define.CMAKE_UNITY_BUILD=OFF -Ccmake.define.LMFAST_ISAS=$(ISA)

demo: build .venv/demo.group
	$(BIN)/python examples/flights.py

test: build .venv/test.group
	for isa in $(SUPPORTED_ISAS); do LMFAST_ISA=$$isa $(BIN)/pytest -q || exit 1; done

bench: build .venv/bench.group
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest -q benchmarks --benchmark-columns=median,iqr $(ARGS)

lint: .venv/build.group .venv/lint.group
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(ALL_CPP)
	$(BIN)/cmake -S . -B build/lint -G Ninja -DLMFAST_ISAS=$(ISA) --log-level=WARNING \
	  -DCMAKE_PREFIX_PATH=$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')
	printf '%s\n' $(filter %.cpp,$(CPP)) | xargs -P $$(getconf _NPROCESSORS_ONLN) -n 1 $(BIN)/clang-tidy --quiet -p build/lint
	$(BIN)/clang-tidy --quiet benchmarks/limits.cpp -- -std=c++20

format: .venv/lint.group
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(ALL_CPP)

clean:
	rm -rf .venv build
