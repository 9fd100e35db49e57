# The everyday commands. CMake does the building; docs/users/building.md explains the variables.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
VENV ?= .venv
FUZZ_SECONDS ?= 600

# Build output goes to stderr, so that `make run` leaves stdout to the model.
configure = cmake -S . -B "$(BUILD)$(2)" --log-level=NOTICE $(CMAKE_FLAGS) $(1) >&2
compile = MAKEFLAGS=-s cmake --build "$(BUILD)$(2)" --parallel $(JOBS) $(1) >&2
pytest = CRIA="$(BUILD)/cria" "$(VENV)/bin/python" -m pytest
parallel = --numprocesses $(JOBS) --dist loadfile
comma = ,

.PHONY: all run test test-emulated test-sanitized test-real fuzz lint install deb clean
.NOTPARALLEL:
.SILENT:

all:
	scripts/packages build
	scripts/conda "$(BUILD)" glslc || true
	$(call configure)
	$(call compile,--target cria cria_static cria_shared examples)

# On a terminal, `set -m` keeps Ctrl-C from make, which would otherwise quit under the chat.
run: all
	if [ -t 0 ] && [ -t 1 ]; then set -m; fi; "$(BUILD)/cria" run $(ARGS); exit $$?

test:
	scripts/packages build test
	scripts/conda "$(BUILD)" glslc lavapipe || true
	scripts/radv "$(BUILD)/radv" || true
	scripts/venv "$(VENV)" test headers openvino
	$(call configure,-DCRIA_TESTS=ON)
	$(call compile)
	cd "$(BUILD)" && ctest --output-on-failure --no-tests=error --parallel $(JOBS)
	$(pytest) $(parallel) tests/e2e $(ARGS)

test-emulated:
	scripts/packages build test emulate
	scripts/venv "$(VENV)" test
	$(call configure,-DCRIA_TESTS=ON)
	$(call compile,--target cria emulated)
	$(call configure,-DCRIA_TESTS=ON -DCMAKE_TOOLCHAIN_FILE="$(CURDIR)/tests/emulated/arm64/toolchain.cmake",/arm64)
	$(call compile,--target emulated,/arm64)
	$(pytest) --numprocesses $(JOBS) tests/emulated $(ARGS)

# To compile quickly: unoptimized, without Vulkan, and with the ordinary build's kernels.
sanitized = -DCRIA_TESTS=ON -DCMAKE_BUILD_TYPE=None -DCRIA_VULKAN=OFF \
	-DCRIA_KERNELS_FROM="$$(cd "$(BUILD)" && pwd)"

test-sanitized:
	scripts/packages build test
	scripts/venv "$(VENV)" test openvino
	$(call configure,-DCRIA_TESTS=ON)
	$(call compile)
	$(call configure,$(sanitized) -DCRIA_SANITIZE=address$(comma)undefined,/address)
	$(call configure,$(sanitized) -DCRIA_SANITIZE=thread,/thread)
	$(call compile,,/address)
	$(call compile,--target cria cria_shared test_pool,/thread)
	cd "$(BUILD)/address" && ctest --output-on-failure --no-tests=error --parallel $(JOBS)
	"$(BUILD)/thread/tests/unit/test_pool"
	"$(VENV)/bin/python" tests/sanitized/run.py "$(BUILD)" $(ARGS)

test-real: all
	scripts/packages test $$([ "$$(uname -m)" != x86_64 ] || echo npu)
	scripts/venv "$(VENV)" test real openvino
	$(call configure,-DCRIA_TESTS=ON)
	$(call compile)
	$(pytest) tests/real $(ARGS)

fuzz: all
	scripts/packages test fuzz
	scripts/venv "$(VENV)" test
	$(call configure,-DCRIA_FUZZ=ON -DCRIA_CUDA=OFF -DCRIA_HIP=OFF -DCMAKE_C_COMPILER=clang,/fuzz)
	$(call compile,--target fuzzers,/fuzz)
	PYTHONPATH=tests "$(VENV)/bin/python" -m fuzz.run "$(BUILD)" $(FUZZ_SECONDS) $(ARGS)

lint:
	scripts/packages build test lint
	scripts/venv "$(VENV)" test lint
	$(call configure,-DCRIA_TESTS=ON)
	find app bench examples include src tests -name '*.[ch]' -exec clang-format --dry-run -Werror {} +
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/mypy"
	"$(VENV)/bin/python" scripts/layers.py
	"$(VENV)/bin/python" scripts/tidy.py "$(BUILD)" $(JOBS)

install: all
	cmake --install "$(BUILD)" --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

deb: all
	scripts/packages deb
	cd "$(BUILD)" && cpack

clean:
	if [ -f "$(BUILD)/CMakeCache.txt" ]; then cmake --build "$(BUILD)" --target clean; fi
