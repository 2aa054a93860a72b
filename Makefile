# Shortcuts over the CMake presets. CMAKE_FLAGS goes to the configure step.
JOBS ?= $(shell nproc)

.PHONY: build all cuda12 check-cuda12 demo test lint check-full package packages clean
.NOTPARALLEL:

build:
	cmake --preset release $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS) --target ooc-run

all: build
	cmake --build --preset release -j $(JOBS)

cuda12:
	scripts/build-cuda12.sh $(JOBS) $(CMAKE_FLAGS)

check-cuda12:
	TARGET=all scripts/build-cuda12.sh $(JOBS) $(CMAKE_FLAGS)
	OOC_ROOT=$(CURDIR) OOC_BIN=$(CURDIR)/build-cuda12/bin scripts/check-gpu.sh build-cuda12/gpu-results

packages:
	@scripts/install-packages.sh build

demo: packages build
	build/bin/ooc-run examples/demo.json --out runs/demo --overwrite \
	    $$(test -e build/lib/libooc-cuda.so || echo --backend cpu)

test: packages all
	ctest --preset release -j $(JOBS)
	@grep -ho 'CUDA test skipped: .*' build/Testing/Temporary/LastTest.log | sort | uniq -c

lint: packages
	@scripts/install-packages.sh lint
	cmake --preset release $(CMAKE_FLAGS)
	scripts/lint.sh $(JOBS)

check-full: test
	OOC_RANDOM_GRAPHS=5000 build/bin/ooc-tests --gtest_filter='Tiled.Random*'
	test ! -e build/stand-in || OOC_STAND_IN=rtx3050,one-engine,no-pinning,seed=1 \
	    build/stand-in/ooc-tests --gtest_filter='*/cuda'
	cmake --preset address
	cmake --build --preset address -j $(JOBS)
	ctest --preset address -j $(JOBS)

package: packages all
	@scripts/install-packages.sh package
	scripts/package.sh

clean:
	rm -rf build build-address build-cuda12
