# The numbers of both syscall tables, from the kernel's headers: a { number, "name" } row for each.
GENERATED += $(BUILD)/gen/syscalls_64.inc $(BUILD)/gen/syscalls_32.inc

$(BUILD)/gen/syscalls_%.inc: mk/syscall.mk
	$(call step,GEN)
	$(Q)echo '#include <asm/unistd_$*.h>' | $(CC) $(CPPFLAGS) -E -dM -x c - | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/{ \2, "\1" },/p' | sort -k2n > $@
	$(Q)test -s $@
