# Thin calls of CMake and scripts/. Each target installs what it lacks, on Debian and Ubuntu.
#
#   make        builds build/ablate and its plugins
#   make demo   runs a small ablation on Fashion-MNIST
#   make test   builds and runs the tests
#   make lint   checks format and style; `make format` mends the format
#
# Pass CMake's options as in `make CMAKE_FLAGS=-DABLATE_CUDA=OFF`; the build folder remembers them.

BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)

.PHONY: all configure demo test lint format clean

all: configure
	@cmake --build $(BUILD) --parallel $(JOBS) --target product

configure:
	@scripts/install-packages build
	@cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) $(CMAKE_FLAGS)

demo: all
	@scripts/install-packages demo
	$(BUILD)/ablate run experiments/demo.ini

test: configure
	@cmake --build $(BUILD) --parallel $(JOBS)
	@ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

lint: configure
	@scripts/lint $(BUILD)

format:
	@scripts/lint --format $(BUILD)

clean:
	rm -rf -- "$(BUILD)"
