PUBLIC_OBJECTS += $(call objects,$(addprefix lib/exact/,decoder.c iterator.c shape.c))

$(BUILD)/tests/workloads/insn_subject: WORKLOAD_FLAGS := -Wl,-z,now
$(BUILD)/tests/workloads/insn_count: WORKLOAD_FLAGS := -L$(BUILD) -ltracer '-Wl,-rpath,$$ORIGIN/../..'
$(BUILD)/tests/workloads/insn_count: $(BUILD)/libtracer.so
$(BUILD)/tests/workloads/insn_regions: WORKLOAD_FLAGS := -L$(BUILD) -ltracer-preload \
	'-Wl,-rpath,$$ORIGIN/../..'
$(BUILD)/tests/workloads/insn_regions: $(BUILD)/libtracer-preload.so

# The subject without the dynamic loader's instructions, for tests that dump a whole run.
TEST_PRODUCTS += $(BUILD)/tests/workloads/insn_static
$(BUILD)/tests/workloads/insn_static: tests/workloads/insn_subject.c
	$(call step,CC)
	$(Q)$(CC) $(WORKLOAD_CFLAGS) $< -static -o $@
