# Fault injection, and the end-to-end tests under sanitizers. See docs/testing.md.
INJECT := $(BUILD)/tests/faults/inject
ALLOCATOR_OBJECTS := $(call objects,tests/faults/allocator.c tests/faults/blocks.c)
TEST_PRODUCTS += $(INJECT) $(INJECT)-allocator.so

$(INJECT): $(call objects,tests/faults/inject.c tests/faults/calls.c)
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $^ -lseccomp -o $@

$(ALLOCATOR_OBJECTS): ALL_CFLAGS += -fno-builtin
$(INJECT)-allocator.so: $(ALLOCATOR_OBJECTS)
	$(call step,LD)
	$(Q)$(CC) -shared $(ALL_LDFLAGS) $^ -o $@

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
		$(BUILD)/$*/tracectl $(BUILD)/$*/tracerd
	$(Q)ln -f $(PRELOAD) $(TOOL) $(BUILD)/$*/

test-under-%: test-programs sanitized-%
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
