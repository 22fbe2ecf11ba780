# make check-load: tests/load at full size, which takes most of an hour. `make check` runs some of
# the same cases small.
LOAD := $(BUILD)/tests/load
LOAD_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(filter-out %/plugin.c %/units.c,$(wildcard tests/load/*.c)))
TEST_PRODUCTS += $(LOAD_PROGRAMS) $(LOAD)/plugin.so

$(LOAD)/%: tests/load/%.c tests/load/mark.h
	$(call step,CC)
	$(Q)$(CC) $(WORKLOAD_CFLAGS) $< $(WORKLOAD_FLAGS) -o $@

$(BUILD)/obj/tests/load/drain_rig.o: INCLUDES += -Idaemon
$(LOAD)/drain_rig: $(call objects,tests/load/drain_rig.c daemon/collector/cpu_drain.c \
		daemon/shared/queue.c daemon/writer/merge.c) $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $^ -o $@

# Its build id starts with "XXXXXXXX", which each copy replaces.
$(LOAD)/plugin.so: tests/load/plugin.c
	$(call step,CC)
	$(Q)$(CC) $(WORKLOAD_CFLAGS) -shared -fPIC $< -o $@ \
		-Wl,--build-id=0x5858585858585858000102030405060708090a0b

# TESTS adds pytest's options, as in TESTS='-k "not half_an_hour"'.
.PHONY: test-load check-load
test-load: test-programs vm
	TRACER_BUILD=$(abspath $(BUILD)) VM_CACHE=$(abspath $(VM_CACHE)) \
		$(PYTHON) -m pytest --timeout 3000 -rP tests/load $(TESTS)

check-load:
	$(Q)scripts/install-packages build test vm
	$(Q)$(MAKE) -j$(JOBS) test-load
