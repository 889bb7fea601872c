# Every target sets up what it needs, in .venv and build/.
# onnxruntime, which the tests need, and glum, a peer in the benchmarks, have no build for Python 3.15.
PYTHON ?= $(or $(shell command -v python$(file < .python-version)),python3)
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.?pp')
PROGRAMS := benchmarks/limits.cpp benchmarks/decompositions.cpp examples/cpp/example.cpp tests/tools/pool.cpp
SITE = $$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')
EIGEN = $(SITE)/cmeel.prefix/include/eigen3
CONFIGURE = $(BIN)/cmake -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release
INSTALL := $(BIN)/pip install --quiet --no-build-isolation --editable .
SUPPORTED_ISAS = $$($(BIN)/python -c 'from lmfast._core._cpu import supported; print(*supported)')

.PHONY: build quick demo test sklearn-suite embed bench sweep growth decompositions sanitize dist arm lint format clean
.PRECIOUS: .venv/%.group

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'

.venv/%.group: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@

.venv/built: $(CPP) CMakeLists.txt cpp/bindings/CMakeLists.txt .venv/build.group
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

# Without this project's settings, which make every warning an error.
sklearn-suite: build .venv/test.group
	PYTHONPATH=tests/tools $(BIN)/pytest -q -c /dev/null --rootdir $(SITE)/sklearn -p no:cacheprovider \
	  -p sklearn_suite --tb=no --disable-warnings $(ARGS)

# $(call run_example,the core's build folder,a folder to work in,options for CMake,an emulator)
define run_example
$(BIN)/cmake --install $1 --component core --prefix $2/prefix > /dev/null
$(CONFIGURE) -S examples/cpp -B $2/example "-DCMAKE_PREFIX_PATH=$(CURDIR)/$2/prefix;$(SITE)" $3
$(BIN)/cmake --build $2/example
$4 $2/example/example
endef

embed: build
	$(call run_example,build/release,build/embed)

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
ARM := -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
arm: .venv/build.group
	$(CONFIGURE) -S . -B build/arm -DCMAKE_PREFIX_PATH=$(SITE) -DCMAKE_UNITY_BUILD=ON $(ARM)
	$(BIN)/cmake --build build/arm
	$(call run_example,build/arm,build/arm,$(ARM),qemu-aarch64 -L /usr/aarch64-linux-gnu)

# Eigen's own assertions are on too. Python runs with -S, which keeps the editable install out.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
sanitize: .venv/build.group .venv/test.group
	mkdir -p build/sanitize
	$(CXX) -std=c++20 -O1 -g -fsanitize=thread -Icpp -isystem $(EIGEN) tests/tools/pool.cpp \
	  cpp/lmfast/base/thread_pool.cpp -o build/sanitize/pool
	setarch -R build/sanitize/pool
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --upgrade --target build/sanitize/site . \
	  -Cbuild-dir=build/sanitize -Ccmake.build-type=None -Cinstall.strip=false -Ccmake.define.LMFAST_ISAS=$(ISA) \
	  -Ccmake.define.CMAKE_UNITY_BUILD=OFF -Ccmake.define.CMAKE_CXX_FLAGS="-O1 -g1 $(SANITIZERS)"
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(CURDIR)/build/sanitize/site:$(SITE) \
	  $(BIN)/python -S -m pytest -q --capture=sys tests -m "not no_asan" $(ARGS)

dist: .venv/dist.group
	rm -rf dist
	$(BIN)/python -m build --quiet
	tests/tools/check_dist.sh

# These variables would slow NumPy.
RACE := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
bench: build .venv/bench.group
	$(RACE) $(BIN)/pytest -q benchmarks --benchmark-columns=median,iqr $(ARGS)

sweep: build .venv/bench.group
	$(RACE) $(BIN)/python benchmarks/sweep.py $(ARGS)

growth: build .venv/bench.group
	$(RACE) $(BIN)/python benchmarks/growth.py $(ARGS)

decompositions: .venv/build.group
	$(CONFIGURE) -S . -B build/decompositions -DCMAKE_PREFIX_PATH=$(SITE) -DLMFAST_ISAS=$(ISA) -DCMAKE_UNITY_BUILD=ON
	$(BIN)/cmake --build build/decompositions --target decompositions
	build/decompositions/decompositions

lint: .venv/build.group .venv/lint.group
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP) $(PROGRAMS)
	$(CONFIGURE) -S . -B build/lint -DCMAKE_PREFIX_PATH=$(SITE) -DLMFAST_PYTHON=ON -DLMFAST_ISAS=$(ISA)
	printf '%s\n' $(filter %.cpp,$(CPP)) | xargs -P $$(getconf _NPROCESSORS_ONLN) -n 1 $(BIN)/clang-tidy --quiet -p build/lint
	$(BIN)/clang-tidy --quiet $(PROGRAMS) -- -std=c++20 -Icpp -isystem $(EIGEN)

format: .venv/lint.group
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(CPP) $(PROGRAMS)

clean:
	rm -rf .venv build dist
