# The writer's seccomp filter, compiled by libseccomp.
GENERATED += $(BUILD)/gen/seccomp_filter.inc

$(BUILD)/gen/seccomp_filter.inc: scripts/seccomp_filter.c
	$(call step,GEN)
	$(Q)$(CC) $(WARNINGS) -D_GNU_SOURCE -Ilib $< -lseccomp -o $(basename $@)
	$(Q)$(basename $@) >$@
