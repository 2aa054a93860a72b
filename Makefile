# Shortcuts over the CMake presets. CMAKE_FLAGS goes to the configure step.
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 600
WHEEL_PYTHONS ?= 3.10 3.11 3.12
PYTHON = $(CURDIR)/build/python-env/bin/python
KERNELS12 = build-cuda12/CMakeFiles/ooc-cuda-functors.dir/kernels/cuda/functors.cu.o
PYTEST = PYTHONPATH=$(CURDIR)/build/python $(PYTHON) -m pytest -q
IN_PARALLEL = --numprocesses=$(JOBS) --dist=worksteal

.PHONY: build all cuda12 check-cuda12 demo test lint check-full check-address check-thread fuzz package packages clean
.PHONY: check-machine-code check-stand-in with-python check-pytorch check-zoo wheel check-wheel
.NOTPARALLEL:

build:
	cmake --preset release $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS) --target ooc-run

all: build
	cmake --build --preset release -j $(JOBS)

cuda12:
	scripts/build-cuda12.sh $(JOBS) $(CMAKE_FLAGS)
	@echo "build-cuda12/bin/ooc-run has code for:" $$(build-cuda12/env/bin/cuobjdump --list-elf $(KERNELS12) | \
	    grep -o 'sm_[0-9]*' | sort -uV)

check-machine-code:
	TARGET="ooc-cuda-functors ooc-cuda-host" scripts/build-cuda12.sh $(JOBS) $(CMAKE_FLAGS)
	python3 scripts/check_machine_code.py $(KERNELS12) build-cuda12/env/bin

check-cuda12:
	TARGET=all scripts/build-cuda12.sh $(JOBS) $(CMAKE_FLAGS)
	OOC_ROOT=$(CURDIR) OOC_BIN=$(CURDIR)/build-cuda12/bin scripts/check-gpu.sh build-cuda12/gpu-results

packages:
	@scripts/install-packages.sh build

demo: packages build
	build/bin/ooc-run examples/demo.json --out runs/demo --overwrite \
	    $$(test -e build/lib/libooc-cuda.so || echo --backend cpu)

with-python: packages
	scripts/python-env.sh base
	cmake --preset release $(CMAKE_FLAGS) -DOOC_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)

test: with-python all
	ctest --preset release -j $(JOBS)
	@grep -ho 'CUDA test skipped: .*' build/Testing/Temporary/LastTest.log | sort | uniq -c
	$(PYTEST) $(IN_PARALLEL) tests/python/base

check-pytorch check-zoo: check-%: with-python
	scripts/python-env.sh $*
	cmake --build --preset release -j $(JOBS) --target ooc-python
	$(PYTEST) --disable-warnings $(if $(filter zoo,$*),--capture=no,$(IN_PARALLEL)) tests/python/$*

wheel: packages
	scripts/wheel.sh $(JOBS) $(WHEEL_PYTHONS)

check-wheel: wheel
	@scripts/install-packages.sh check-wheel
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/check-wheel.sh

lint: with-python
	@scripts/install-packages.sh lint
	cmake --preset release -B build/lint --log-level=WARNING $(CMAKE_FLAGS) -DOOC_UNITY=OFF \
	    -DOOC_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)
	scripts/lint.sh $(JOBS)

check-full: test check-pytorch check-zoo check-wheel check-address check-thread fuzz
	OOC_KILLS=50 build/bin/ooc-tests --gtest_filter='Overnight.Killed*:Mpirun.Killed*'
	OOC_PROCESSES="2 3 4" $(PYTEST) tests/python/pytorch/test_processes.py
	OOC_TERMS=100000000 build/bin/ooc-tests --gtest_filter='LongSums.*/cpu'
	scripts/check-install.sh fetched
	OOC_RANDOM_GRAPHS=5000 build/bin/ooc-tests --gtest_filter='Tiled.Random*'
	test ! -e build-cuda12 || $(MAKE) cuda12
	test ! -e build/stand-in || $(MAKE) check-stand-in

check-stand-in: all
	OOC_STAND_IN=rtx3050,one-engine,no-pinning,seed=1 build/stand-in/ooc-tests --gtest_filter='*/cuda'
	OOC_ROOT=$(CURDIR) OOC_BIN=$(CURDIR)/build/stand-in OOC_GRAPH=examples/demo.json OOC_PATIENCE=10 \
	    scripts/check-gpu.sh build/stand-in/gpu-results

check-address: packages
	cmake --preset address $(CMAKE_FLAGS)
	cmake --build --preset address -j $(JOBS)
	ctest --preset address -j $(JOBS)

# On one core, where oneTBB starts no workers: the sanitizer cannot see how that library waits.
check-thread: packages
	cmake --preset thread $(CMAKE_FLAGS)
	cmake --build --preset thread -j $(JOBS)
	OOC_RANDOM_GRAPHS=20 taskset -c 0 setarch -R build-thread/bin/ooc-tests \
	    --gtest_filter='Tiled.*:Trains.*:Checkpoints.*:Validates.*:Predicts.*:Sessions.*'

fuzz: with-python all
	@scripts/install-packages.sh fuzz
	cmake --preset fuzz $(CMAKE_FLAGS)
	cmake --build --preset fuzz -j $(JOBS)
	scripts/fuzz.sh $(JOBS) $(FUZZ_SECONDS)

package: packages all
	@scripts/install-packages.sh package
	scripts/package.sh

clean:
	rm -rf build build-address build-cuda12 build-fuzz build-thread
