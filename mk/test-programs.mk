# Each tests/unit/*/test_*.c is a Check program, and each tests/workloads/*.c or *.cc a program to
# trace. A workload's own flags go in WORKLOAD_FLAGS, set for its target.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c))
UNIT_SUPPORT := $(call objects,$(wildcard tests/unit/*.c))
WORKLOADS := $(addprefix $(BUILD)/,$(basename $(wildcard tests/workloads/*.c tests/workloads/*.cc)))
WORKLOAD_CFLAGS := -O2 -g -D_GNU_SOURCE -Wall -Wextra $(STRICT) -pthread -Ilib/include
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(LIBS) \
		$(shell pkg-config --libs check) -o $@

# The unit tests of the daemon's parts.
$(BUILD)/obj/tests/unit/%.o: INCLUDES += -Idaemon
$(BUILD)/tests/unit/daemon/test_cpu_drain: $(call objects,daemon/shared/queue.c \
	daemon/collector/cpu_drain.c)
$(BUILD)/tests/unit/daemon/test_queue: $(call objects,daemon/shared/queue.c daemon/writer/merge.c)
$(BUILD)/tests/unit/daemon/test_sandbox: $(call objects,daemon/shared/sandbox.c)
$(BUILD)/tests/unit/stacks/test_opener: $(call objects,$(wildcard daemon/collector/files/*.c) \
	daemon/writer/stacks/remote_finder.c)
# A writer without its process and its sandbox.
WRITER_OBJECTS := $(filter-out %/launch.o %/confine.o,$(call objects,$(call sources,daemon/writer \
	daemon/shared)))
$(BUILD)/tests/unit/stacks/test_walk_pool: $(WRITER_OBJECTS) $(RUNTIME_OBJECTS)
$(BUILD)/tests/unit/stacks/test_walk_pool: ALL_LDFLAGS += \
	-Wl,--wrap=walker_run,--wrap=encoder_set_info,--wrap=sandbox_close_parser

$(BUILD)/tests/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	$(call step,CC)
	$(Q)$(CC) $(WORKLOAD_CFLAGS) $< $(WORKLOAD_FLAGS) -o $@

$(BUILD)/tests/workloads/%: tests/workloads/%.cc $(wildcard tests/workloads/*.h)
	$(call step,CXX)
	$(Q)$(CXX) $(WORKLOAD_CFLAGS) $< $(WORKLOAD_FLAGS) -o $@

W := $(BUILD)/tests/workloads
link_ours = -L$(BUILD) -l$(1) '-Wl,-rpath,$$ORIGIN/../..'
$(W)/regions $(W)/insn_regions $(W)/growth_mix: $(BUILD)/libtracer-preload.so
$(W)/regions $(W)/insn_regions $(W)/growth_mix: WORKLOAD_FLAGS = $(call link_ours,tracer-preload)
$(W)/insn_count: $(BUILD)/libtracer.so
$(W)/insn_count: WORKLOAD_FLAGS = $(call link_ours,tracer)
$(W)/insn_subject: WORKLOAD_FLAGS = -Wl,-z,now
# The dynamic linker takes seconds to step through, and the unwinder of a fixed static program too.
$(W)/pt_flow: WORKLOAD_FLAGS = -static-pie -fPIE
# So that its addresses in the guest are those that single-stepping finds here.
$(W)/scripted: WORKLOAD_FLAGS = -static -no-pie
$(W)/heap_busy: WORKLOAD_FLAGS = -static

# Static builds: without the dynamic loader's instructions, and with an allocator linked in.
TEST_PRODUCTS += $(W)/insn_static $(W)/heap_ledger_static $(W)/heap_orders_static
$(W)/insn_static: tests/workloads/insn_subject.c
$(W)/heap_ledger_static: tests/workloads/heap_ledger.c
$(W)/heap_orders_static: tests/workloads/heap_orders.c
$(W)/insn_static $(W)/heap_ledger_static $(W)/heap_orders_static:
	$(call step,CC)
	$(Q)$(CC) $(WORKLOAD_CFLAGS) $< -static -o $@

# The stand-in for PT hardware (a single-stepper and an encoder), a counter of PT packets, and a
# writer of traces whose contents a test knows exactly.
TEST_TOOLS := $(addprefix $(BUILD)/tests/,pt/step pt/encode pt/packets tools/make_trace)
TEST_PRODUCTS += $(TEST_TOOLS)
$(TEST_TOOLS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

# Attaches the agent without a daemon, and can kill itself at any of its steps.
ifdef AGENT
TEST_PRODUCTS += $(BUILD)/tests/tools/agent_cycle
$(BUILD)/tests/tools/agent_cycle: $(call objects,tests/tools/agent_cycle.c) $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) -Wl,--wrap=ptrace,--wrap=pwrite,--wrap=waitid $^ $(LIBS) -o $@
endif

# Fault injection.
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

# The programs of tests/load.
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
