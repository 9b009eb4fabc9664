# Thin calls of CMake and scripts/. Each target installs what it lacks, on Debian and Ubuntu.
#
#   make          builds build/ablate and its plugins
#   make demo     runs a small ablation on Fashion-MNIST, with FLAGS such as FLAGS="--seeds 20"
#   make install  installs them under PREFIX; `make deb` makes a Debian package instead
#   make test     builds and runs the tests
#   make test-gpu runs all that needs a GPU, and fails without one; see scripts/test-gpu
#   make lint     checks format and style; `make format` mends the format
#   make docs     rewrites docs/options.md from the plugins' tables
#
# Pass CMake's options as in `make CMAKE_FLAGS=-DABLATE_CUDA=OFF`; the build folder remembers them.

BUILD ?= build
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

.PHONY: all configure demo install deb test test-gpu lint format docs clean

all: configure
	@cmake --build $(BUILD) --parallel $(JOBS) --target product

configure:
	@scripts/install-packages build
	@cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) $(CMAKE_FLAGS)

demo: all
	@scripts/install-packages demo || echo "The demo will download its data instead." >&2
	$(BUILD)/ablate run experiments/demo.ini $(FLAGS)

install: all
	@cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

deb: all
	@scripts/install-packages deb
	@cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)

test: configure
	@cmake --build $(BUILD) --parallel $(JOBS)
	@ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

test-gpu: configure
	@cmake --build $(BUILD) --parallel $(JOBS)
	@scripts/test-gpu $(BUILD)

lint: configure
	@scripts/lint $(BUILD)

format:
	@scripts/lint --format $(BUILD)

docs: all
	ABLATE_PLUGIN_PATH= $(BUILD)/ablate manual options > docs/options.md

clean:
	rm -rf -- "$(BUILD)"
