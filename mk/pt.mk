LIBS += -lipt

# The tests' stand-in for PT hardware: a single-stepper and an encoder; and a packet counter.
TEST_PRODUCTS += $(BUILD)/tests/pt/step $(BUILD)/tests/pt/encode $(BUILD)/tests/pt/packets
$(BUILD)/tests/pt/%: $(BUILD)/obj/tests/pt/%.o $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

# The dynamic linker takes seconds to step through, and the unwinder of a fixed static program too.
$(BUILD)/tests/workloads/pt_flow: WORKLOAD_FLAGS = -static-pie -fPIE
