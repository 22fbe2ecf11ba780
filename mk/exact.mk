PUBLIC_OBJECTS += $(call objects,$(addprefix lib/exact/,decoder.c iterator.c shape.c))

$(BUILD)/tests/workloads/insn_subject: WORKLOAD_FLAGS := -Wl,-z,now
$(BUILD)/tests/workloads/insn_count: WORKLOAD_FLAGS := -L$(BUILD) -ltracer '-Wl,-rpath,$$ORIGIN/../..'
$(BUILD)/tests/workloads/insn_count: $(BUILD)/libtracer.so
