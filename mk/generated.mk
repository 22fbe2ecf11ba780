# What is generated before the programs are compiled, and the files that they embed.

# The writer's seccomp filter, compiled by libseccomp.
GENERATED += $(BUILD)/gen/seccomp_filter.inc

$(BUILD)/gen/seccomp_filter.inc: scripts/seccomp_filter.c
	$(call step,GEN)
	$(Q)$(CC) $(WARNINGS) -D_GNU_SOURCE -Ilib $< -lseccomp -o $(basename $@)
	$(Q)$(basename $@) >$@

# The numbers of both syscall tables, from the kernel's headers: a { number, "name" } row for each.
GENERATED += $(BUILD)/gen/syscalls_64.inc $(BUILD)/gen/syscalls_32.inc

$(BUILD)/gen/syscalls_%.inc: mk/generated.mk
	$(call step,GEN)
	$(Q)echo '#include <asm/unistd_$*.h>' | $(CC) $(CPPFLAGS) -E -dM -x c - | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/{ \2, "\1" },/p' | sort -k2n > $@
	$(Q)test -s $@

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
