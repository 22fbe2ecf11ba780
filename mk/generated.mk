# What is generated before the programs are compiled, and the files that they embed.

# The writer's seccomp filter, compiled by libseccomp.
GENERATED += $(BUILD)/gen/seccomp_filter.inc

$(BUILD)/gen/seccomp_filter.inc: scripts/seccomp_filter.c
	$(call step,GEN)
	$(Q)$(HOSTCC) $(WARNINGS) -D_GNU_SOURCE -iquote lib $< -lseccomp -o $(basename $@)
	$(Q)$(basename $@) $(MACHINE) >$@

# The syscall tables of every architecture, from libseccomp: a { number, "name" } row for each call.
GENERATED += $(foreach abi,x86_64 x86 aarch64 arm,$(BUILD)/gen/syscalls_$(abi).inc)

$(BUILD)/gen/syscall_table: scripts/syscall_table.c
	$(call step,CC)
	$(Q)$(HOSTCC) $(WARNINGS) $< -lseccomp -o $@

$(BUILD)/gen/syscalls_%.inc: $(BUILD)/gen/syscall_table
	$(call step,GEN)
	$(Q)$< $* >$@

# Code for the protocol buffers that the exports write.
PROTOS := $(notdir $(basename $(wildcard cli/exports/*.proto)))
GENERATED += $(PROTOS:%=$(BUILD)/gen/%.pb-c.h)
CLI_OBJECTS += $(PROTOS:%=$(BUILD)/obj/gen/%.pb-c.o)

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: cli/exports/%.proto
	$(call step,PROTO)
	$(Q)protoc-c --proto_path=cli/exports --c_out=$(@D) $<

$(BUILD)/obj/gen/%.pb-c.o: $(BUILD)/gen/%.pb-c.c
	$(call step,CC)
	$(Q)$(CC) $(ALL_CFLAGS) -c $< -o $@

$(BUILD)/obj/cli/print/flame.o: web/svg/flame.js
$(BUILD)/obj/cli/page/page.o: $(BUILD)/gen/page.html
$(BUILD)/obj/cli/page/page.o: INCLUDES += -Wa,-I$(BUILD)/gen

$(BUILD)/gen/page.html: web/inline.awk $(wildcard web/page/*)
	$(call step,INLINE)
	$(Q)awk -v directory=web/page -f web/inline.awk web/page/page.html >$@
