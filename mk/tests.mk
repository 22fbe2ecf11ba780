# Each tests/unit/test_*.c is a Check program, and each tests/workloads/*.c or *.cc a program to
# trace. A workload's own flags go in WORKLOAD_FLAGS, set for its target.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
WORKLOADS := $(addprefix $(BUILD)/,$(basename $(wildcard tests/workloads/*.c tests/workloads/*.cc)))
WORKLOAD_CFLAGS := -O2 -g -D_GNU_SOURCE -Wall -Wextra -Werror -pthread -Ilib/include
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(LIBS) \
		$(shell pkg-config --libs check) -o $@

$(BUILD)/obj/tests/unit/test_queue.o: INCLUDES += -Idaemon
$(BUILD)/tests/unit/test_queue: $(call objects,daemon/shared/queue.c daemon/writer/merge.c)
$(BUILD)/obj/tests/unit/test_sandbox.o: INCLUDES += -Idaemon
$(BUILD)/tests/unit/test_sandbox: $(call objects,daemon/shared/sandbox.c)

$(BUILD)/tests/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	$(call step,CC)
	$(Q)$(CC) $(WORKLOAD_CFLAGS) $< $(WORKLOAD_FLAGS) -o $@

$(BUILD)/tests/workloads/%: tests/workloads/%.cc $(wildcard tests/workloads/*.h)
	$(call step,CXX)
	$(Q)$(CXX) $(WORKLOAD_CFLAGS) $< $(WORKLOAD_FLAGS) -o $@

.PHONY: unit-tests sanitized-unit-tests test-programs test check bench demo
unit-tests: $(UNIT_TESTS)

sanitized-unit-tests:
	$(Q)$(MAKE) BUILD=$(BUILD)/asan CFLAGS='-O1 -g1' SANITIZE='$(SANITIZERS)' unit-tests

test-programs: all unit-tests $(WORKLOADS) $$(TEST_PRODUCTS)

# TESTS chooses among them, as in TESTS='tests/e2e/test_syscalls.py -k exact'.
test: test-programs sanitized-unit-tests
	TRACER_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(JOBS) --dist loadfile $(TESTS)

check:
	$(Q)scripts/install-packages build test
	$(Q)$(MAKE) -j$(JOBS) test

# BENCH chooses among them, as in BENCH='syscalls stacks'.
bench:
	$(Q)scripts/install-packages build test bench
	$(Q)$(MAKE) -j$(JOBS) test-programs
	TRACER_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/bench/run.py $(BENCH)

demo:
	$(Q)scripts/install-packages build demo
	$(Q)$(MAKE) -j$(JOBS) all
	$(Q)scripts/demo $(BUILD)
