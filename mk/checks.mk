# The commands that run tests; docs/testing.md describes them.

.PHONY: unit-tests sanitized-unit-tests test-programs test check bench demo
unit-tests: $(UNIT_TESTS)

sanitized-unit-tests:
	$(Q)$(MAKE) BUILD=$(BUILD)/asan CFLAGS='-O1 -g1' SANITIZE='$(SANITIZERS)' unit-tests

test-programs: all unit-tests $(WORKLOADS) $$(TEST_PRODUCTS)

# TESTS chooses among them, as in TESTS='tests/e2e/heap -k exact'.
test: test-programs sanitized-unit-tests
	TRACER_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(JOBS) --dist loadfile $(TESTS)

check:
	$(Q)scripts/install-packages build test
	-$(Q)scripts/install-readers $(BUILD)/readers
	$(Q)$(MAKE) -j$(JOBS) test

# All the scenarios with a planted cause, one at a time. `make check` has those marked quick.
.PHONY: check-corpus
check-corpus:
	$(Q)scripts/install-packages build test corpus
	$(Q)$(MAKE) -j$(JOBS) all
	TRACER_BUILD=$(abspath $(BUILD)) TRACER_CORPUS=all $(PYTHON) -m pytest $(or $(TESTS),tests/corpus)

# BENCH chooses among them, as in BENCH='syscalls stacks'.
bench:
	$(Q)scripts/install-packages build test bench
	$(Q)$(MAKE) -j$(JOBS) test-programs
	-$(Q)scripts/install-runtimes $(RUNTIMES_DIR) peers
	TRACER_BUILD=$(abspath $(BUILD)) TRACER_RUNTIMES=$(RUNTIMES_DIR) $(PYTHON) tests/bench/run.py $(BENCH)

demo:
	$(Q)scripts/install-packages build demo
	$(Q)$(MAKE) -j$(JOBS) all
	$(Q)scripts/demo $(BUILD)

# A build with SANITIZE set is a folder of its own inside the ordinary one. Only the two programs are
# sanitized: what runs in a target, and the targets, are the ordinary build's.
ifdef SANITIZE
$(BUILD)/tracectl $(BUILD)/tracerd: $(call objects,tests/sanitizers/hooks.c)
$(BUILD)/tracectl $(BUILD)/tracerd: ALL_LDFLAGS += -Wl,--wrap=setrlimit
endif
SANITIZE_asan = $(SANITIZERS)
SANITIZE_tsan = -fsanitize=thread -Wno-tsan

.PHONY: check-faults check-sanitizers
sanitized-%: all
	$(Q)$(MAKE) BUILD=$(BUILD)/$* CFLAGS='-O1 -g1' SANITIZE='$(SANITIZE_$*)' \
		$(BUILD)/$*/tracectl $(BUILD)/$*/tracerd $(BUILD)/$*/tests/unit/stacks/test_walk_pool
	$(Q)ln -f $(PRELOAD) $(TOOL) $(BUILD)/$*/

# Left to the load, the pool that unwinds would seldom have a second thread.
test-under-%: export TRACER_UNWIND_THREADS ?= 4
test-under-%: test-programs sanitized-%
	$(BUILD)/$*/tests/unit/stacks/test_walk_pool
	TRACER_BUILD=$(abspath $(BUILD)) TRACER_SANITIZER=$* PYTHONPATH=tests \
		$(PYTHON) -m pytest -p sanitizers.reports -n $(JOBS) --dist loadfile $(or $(TESTS),tests/e2e)

check-sanitizers:
	$(Q)scripts/install-packages build test
	$(Q)$(MAKE) -j$(JOBS) test-under-asan
	$(Q)$(MAKE) -j$(JOBS) test-under-tsan

check-faults:
	$(Q)scripts/install-packages build test
	$(Q)$(MAKE) -j$(JOBS) test-programs
	TRACER_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -m faults.run -j $(JOBS) $(FAULTS)

# tests/load at full size, which takes most of an hour.
# `make check` runs some of the same cases small.
# TESTS adds pytest's options, as in TESTS='-k "not half_an_hour"'.
.PHONY: test-load check-load
test-load: test-programs vm
	TRACER_BUILD=$(abspath $(BUILD)) VM_CACHE=$(abspath $(VM_CACHE)) \
		$(PYTHON) -m pytest --timeout 3000 -rP tests/load $(TESTS)

check-load:
	$(Q)scripts/install-packages build test vm
	$(Q)$(MAKE) -j$(JOBS) test-load

# That part of tests/load alone. ATTACH_CYCLES=N makes it shorter.
.PHONY: check-attach
check-attach:
	$(Q)scripts/install-packages build test
	$(Q)$(MAKE) -j$(JOBS) test-programs
	TRACER_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest --timeout 3000 -rP \
		tests/load/test_attach.py tests/load/test_attach_calls.py $(TESTS)

# The QEMU guest of tests/vm. VM_CACHE keeps its root image and kernels between runs.
VM_CACHE ?= $(BUILD)/vm
VM_KERNELS := 6.1 6.12

$(VM_CACHE)/disk.img: tests/vm/make-root tests/vm/guest-packages \
		$(shell find tests/vm/overlay -type f)
	$(call step,ROOT)
	$(Q)tests/vm/make-root $@

$(VM_CACHE)/%/vmlinuz: tests/vm/fetch-kernel
	$(call step,FETCH)
	$(Q)tests/vm/fetch-kernel $* $(@D)

$(VM_CACHE)/backports/vmlinuz: tests/vm/fetch-backports-kernel
	$(call step,FETCH)
	$(Q)$< $(@D)

# Kbuild is run afresh, without this make's variables and job server.
$(VM_CACHE)/%/pt_standin.ko: $(wildcard tests/vm/standin/*) $(VM_CACHE)/%/vmlinuz
	$(call step,KMOD)
	$(Q)rm -rf $(@D)/standin && cp -r tests/vm/standin $(@D)
	$(Q)env -i PATH="$$PATH" make -s -C $(@D)/headers/ M=$(abspath $(@D))/standin \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
	$(Q)cp $(@D)/standin/pt_standin.ko $@

.PHONY: vm test-vm check-vm check-vm-x86
# The backports' kernel gets no stand-in for Intel PT: its headers need Debian 13's compiler.
vm: $(VM_CACHE)/disk.img $(VM_CACHE)/backports/vmlinuz \
	$(foreach file,vmlinuz pt_standin.ko,$(VM_KERNELS:%=$(VM_CACHE)/%/$(file)))

# One guest for each kernel, side by side. TESTS adds pytest's options, as in TESTS='-k hotplug'.
test-vm: vm deb $(addprefix $(BUILD)/tests/,pt/step pt/encode workloads/scripted \
		workloads/heap_ledger_static workloads/memory_cases load/crowd \
		workloads/blocking workloads/probed_rivals)
	TRACER_BUILD=$(abspath $(BUILD)) VM_CACHE=$(abspath $(VM_CACHE)) \
		$(PYTHON) -m pytest -n 2 --dist loadgroup tests/vm --ignore tests/vm/arm64 $(TESTS)

check-vm:
	$(Q)$(MAKE) check-vm-x86
	$(Q)$(MAKE) check-vm-arm64

check-vm-x86:
	$(Q)scripts/install-packages build test deb vm
	$(Q)$(MAKE) -j$(JOBS) test-vm

# Fresh Debians, other compilers and the newest libbpf: a whole build for each. PORTS_CACHE keeps
# the roots between runs, and PORTS_FLAGS goes to each make, as in PORTS_FLAGS=CFLAGS=-O0.
.PHONY: check-ports
check-ports:
	$(Q)scripts/install-packages build test vm
	$(Q)$(MAKE) -j$(JOBS) all $(BUILD)/tests/workloads/scripted
	TRACER_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest --timeout 5400 tests/ports $(TESTS)

# make check-runtimes runs tests/e2e/runtimes on every version in scripts/runtimes/, not only on
# Debian's. RUNTIMES chooses among those lists, as in RUNTIMES='python ruby'.
RUNTIMES ?= $(filter-out peers,$(notdir $(wildcard scripts/runtimes/*)))
RUNTIMES_DIR ?= $(abspath $(BUILD))/runtimes

.PHONY: check-runtimes
check-runtimes:
	$(Q)scripts/install-packages build test
	$(Q)scripts/install-runtimes $(RUNTIMES_DIR) $(RUNTIMES)
	$(Q)$(MAKE) -j$(JOBS) test-programs
	TRACER_BUILD=$(abspath $(BUILD)) TRACER_RUNTIMES=$(RUNTIMES_DIR) $(PYTHON) -m pytest \
		-n $(JOBS) --dist loadfile $(or $(TESTS),tests/e2e/runtimes)
