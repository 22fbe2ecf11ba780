# All of bpf/ links into one object, because libbpf parses the kernel's BTF anew for each object.
# The file that defines the shared maps goes first: libbpf 1.1's linker misplaces a map that it
# meets as an extern before its definition.
BPF_SOURCES := bpf/shared.bpf.c $(filter-out bpf/shared.bpf.c,$(sort $(wildcard bpf/*.bpf.c)))
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/obj/%.o)
# The headers that define the types of the programs' global variables.
SKELETON_HEADERS := wire/settings.h wire/syscall_rules.h wire/stack_limits.h wire/transfer_records.h
# The verifier checks a global function apart from its callers, so clang must not use what it knows
# of its result either, which it does not for a function that another might replace.
BPF_CFLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra $(STRICT) -Wno-unused-parameter \
	-Wno-missing-field-initializers -fPIC -fsemantic-interposition \
	-D__TARGET_ARCH_$(BPF_ARCH_$(ARCH)) -I. -Ibpf/arch/$(ARCH) \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu \
	-fdebug-prefix-map=$(CURDIR)=.
SKELETON := $(BUILD)/gen/tracer.skel.h

$(BUILD)/obj/bpf/%.bpf.o: bpf/%.bpf.c
	$(call step,BPF)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/gen/tracer.bpf.o: $(BPF_OBJECTS) scripts/check_bpf.py
	$(call step,BPFLD)
	$(Q)$(BPFTOOL) gen object $@ $(BPF_OBJECTS)
	$(Q)$(PYTHON) scripts/check_bpf.py $(BPFTOOL) $@

$(SKELETON): $(BUILD)/gen/tracer.bpf.o
	$(call step,GEN)
	$(Q)printf '#include "%s"\n' $(SKELETON_HEADERS) > $@
	$(Q)$(BPFTOOL) gen skeleton $< name tracer_bpf >> $@

$(DAEMON_OBJECTS): | $(SKELETON)
