LIBS += -lipt

# The tests' stand-in for PT hardware: a single-stepper and an encoder.
TEST_PRODUCTS += $(BUILD)/tests/pt/step $(BUILD)/tests/pt/encode
$(BUILD)/tests/pt/%: $(BUILD)/obj/tests/pt/%.o $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

# Static, since the dynamic linker alone takes seconds to step through.
$(BUILD)/tests/workloads/pt_flow: WORKLOAD_FLAGS = -static-pie -fPIE
