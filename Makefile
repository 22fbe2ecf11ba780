# Everything is built under $(BUILD). mk/*.mk hold the rules of the parts that need their own.
VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g -fstack-protector-strong -D_FORTIFY_SOURCE=2
CLANG ?= clang
# Ubuntu's /usr/sbin/bpftool is a script, which insists on the tools of the running kernel.
BPFTOOL ?= $(lastword bpftool $(wildcard /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool))
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
MAKEFLAGS += --no-builtin-rules --no-print-directory

include mk/arch.mk

# make V=1 shows the commands.
Q := $(if $(V),,@)
step = @mkdir -p $(@D)$(if $(V),,; printf '  %-6s %s\n' $(1) $@)
sources = $(filter-out $(FOREIGN_SOURCES),$(sort $(shell find $(1) -name '*.c' 2>/dev/null)))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# make WERROR=1 stops at a warning, as CI does. A newer compiler's warnings must not stop a user.
STRICT := $(if $(WERROR),-Werror)
# Tables of columns and options leave their trailing members zero.
WARNINGS := -Wall -Wextra $(STRICT) -Wno-unused-parameter -Wshadow -Wmissing-prototypes -Wvla \
	-Wno-missing-field-initializers
INCLUDES := -D_GNU_SOURCE -DTRACER_VERSION='"$(VERSION)"' -DTRACER_ARCH=$(ARCH) \
	-iquote lib -Ilib/include -Ilib/arch/$(ARCH)/native -I. -I$(BUILD)/gen \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I libtracefs 2>/dev/null))
ALL_CFLAGS = -std=gnu11 -fPIC -fno-semantic-interposition -ffunction-sections -pthread \
	$(WARNINGS) $(INCLUDES) $(CFLAGS_$(ARCH)) $(CPPFLAGS) $(CFLAGS) $(SANITIZE)
ALL_LDFLAGS = -pthread -Wl,--as-needed -Wl,--gc-sections -Wl,-z,relro,-z,now $(LDFLAGS) $(SANITIZE)

# Each program keeps the libraries that it uses. libiberty demangles, liblzma opens MiniDebugInfo,
# and libdebuginfod and libpfm4 are loaded only when needed.
LIBS := -lbpf -ldw -lelf -lzstd -ljansson -lsystemd -ltracefs -ltraceevent -linih -liberty \
	-llzma $(LIBS_$(ARCH)) -lZydis -lnghttp2 -lprotobuf-c -lz -lm

# What mk/*.mk add to: headers to generate before anything is compiled, further objects, and further
# things for `make` and the tests to build.
GENERATED :=
PRODUCTS := $(BUILD)/tracectl $(BUILD)/tracerd
TEST_PRODUCTS :=
LIB_OBJECTS := $(call objects,$(call sources,lib))
# Nothing refers to a rule, so the linker would not take it from the archive.
CLI_OBJECTS := $(call objects,$(call sources,cli lib/analysis/findings/rules))
DAEMON_OBJECTS := $(call objects,$(call sources,daemon))
# Nothing but a registry names a runtime, so the archive would leave it out.
RUNTIME_OBJECTS := $(call objects,$(call sources,lib/runtimes))

include $(addprefix mk/,bpf.mk generated.mk target.mk install.mk test-programs.mk fuzz.mk checks.mk \
	arm64.mk lint.mk dist.mk)

.PHONY: all clean
all: $(PRODUCTS)

clean:
	rm -rf $(BUILD)

# Before anything is built, say what is missing in one message.
NEEDS := $(BUILD)/gen/needs-met
$(GENERATED) $(BUILD)/gen/syscall_table $(BPF_OBJECTS) $(TOOL_OBJECTS) $(AGENT_OBJECTS): | $(NEEDS)
$(NEEDS): scripts/packages/names
	$(Q)CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' CLANG='$(CLANG)' BPFTOOL='$(BPFTOOL)' PYTHON='$(PYTHON)' \
		ARCH=$(ARCH) PKG_CONFIG='$(PKG_CONFIG)' scripts/check-needs
	$(Q)mkdir -p $(@D) && touch $@

$(BUILD)/obj/daemon/%.o: INCLUDES += -Idaemon
$(BUILD)/obj/cli/%.o: INCLUDES += -Icli
$(BUILD)/obj/%.o: %.c | $(GENERATED)
	$(call step,CC)
	$(Q)$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libinternal.a: $(LIB_OBJECTS)
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) qcsT $@ $^

$(BUILD)/tracectl: $(CLI_OBJECTS) $(BUILD)/libinternal.a
$(BUILD)/tracerd: $(DAEMON_OBJECTS) $(RUNTIME_OBJECTS) $(BUILD)/libinternal.a
$(BUILD)/tracectl $(BUILD)/tracerd:
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
