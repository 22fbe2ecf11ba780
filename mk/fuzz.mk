# make fuzz: each tests/fuzz/fuzz_NAME.c is a libFuzzer target, built with clang in $(BUILD)/fuzz.
# FUZZ chooses among them, as in FUZZ='trace rings'.
FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600
FUZZ_BUILD := $(BUILD)/fuzz
FUZZER := $(BUILD)/tests/fuzz/fuzz_
# The ordinary build has the targets too, with a main() that replays files, so that they cannot rot.
FUZZ_DRIVER ?= $(BUILD)/obj/tests/fuzz/replay.o
TEST_PRODUCTS += $(FUZZ:%=$(FUZZER)%) $(BUILD)/tests/fuzz/subject
TEST_PRODUCTS += $(BUILD)/tests/fuzz/runtime_seed

fuzz_objects = $(call objects,$(addprefix tests/fuzz/,$(1)))
FUZZ_CLI_OBJECTS = $(filter-out %/cli/main.o,$(CLI_OBJECTS)) $(BUILD)/obj/tests/fuzz/tracectl.o
daemon_part = $(filter $(addprefix $(BUILD)/obj/daemon/,$(1)),$(DAEMON_OBJECTS))

$(BUILD)/obj/tests/fuzz/%.o: INCLUDES += -Icli -Idaemon
# The driver has the main().
$(BUILD)/obj/tests/fuzz/tracectl.o: cli/main.c | $$(GENERATED)
	$(call step,CC)
	$(Q)$(CC) $(ALL_CFLAGS) -Dmain=tracectl_main -Wno-missing-prototypes -MMD -MP -c $< -o $@

$(FUZZER)%: $(call fuzz_objects,fuzz_%.c fuzz.c worker.c) $(FUZZ_DRIVER) \
		$(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $(if $(FUZZ_DRIVER),,-fsanitize=fuzzer) $(FUZZ_WRAPPED:%=-Wl,--wrap=%) \
		$(filter %.o,$^) $(filter %.a,$^) $(LIBS) -o $@

$(FUZZER)trace $(FUZZER)events: $(call fuzz_objects,commands.c) $$(FUZZ_CLI_OBJECTS)
$(FUZZER)events: $(call fuzz_objects,script_mutator.c)
$(FUZZER)options: $$(FUZZ_CLI_OBJECTS) $(call daemon_part,server/config%)
$(FUZZER)options: FUZZ_WRAPPED := getgrnam
$(FUZZER)messages: $(filter-out %/daemon/main.o %/closer.o,$(DAEMON_OBJECTS))
$(FUZZER)messages: FUZZ_WRAPPED := job_launch fork kill sd_event_add_child
$(FUZZER)rings: $(WRITER_OBJECTS)

$(FUZZER)runtimes: $(call fuzz_objects,runtime_rig.c) $(RUNTIME_OBJECTS)
$(FUZZER)runtimes: FUZZ_WRAPPED := pread

$(BUILD)/tests/fuzz/runtime_seed: $(call fuzz_objects,runtime_seed.c runtime_rig.c fuzz.c worker.c) \
		$(RUNTIME_OBJECTS) $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) -Wl,--wrap=pread $^ $(LIBS) -o $@

$(BUILD)/tests/fuzz/subject: tests/fuzz/subject.c
	$(call step,CC)
	$(Q)$(CC) -O1 -static -nostdlib -fno-stack-protector -Wl,-e,begin,-z,noseparate-code \
		-Wl,--build-id,--eh-frame-hdr $< -o $@

$(FUZZ_BUILD)/seeds/made: $(wildcard tests/fuzz/*.py) $(BUILD)/tests/fuzz/subject | test-programs
	$(call step,SEEDS)
	$(Q)TRACER_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/fuzz/seeds.py $(@D)
	$(Q)touch $@

.PHONY: fuzz fuzz-programs
fuzz-programs:
	$(Q)$(MAKE) BUILD=$(FUZZ_BUILD) CC=$(CLANG) FUZZ_DRIVER= CFLAGS='-O1 -gline-tables-only' \
		SANITIZE='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		$(FUZZ:%=$(FUZZ_BUILD)/tests/fuzz/fuzz_%)

fuzz:
	$(Q)scripts/install-packages build test fuzz
	$(Q)$(MAKE) -j$(JOBS) fuzz-programs $(FUZZ_BUILD)/seeds/made
	$(Q)printf '%s\n' $(FUZZ) | xargs -P$(JOBS) -n1 tests/fuzz/run $(FUZZ_BUILD) $(FUZZ_SECONDS)
