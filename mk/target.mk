# What runs inside traced programs.

# libtracer-preload.so runs inside other people's programs: it needs only libc, is never built with
# sanitizers, and stays mapped once loaded.
PRELOAD := $(BUILD)/libtracer-preload.so
PRELOAD_OBJECTS := $(call objects,$(call sources,target/preload target/hooks))
PRODUCTS += $(PRELOAD)
INSTALL_LIBS += $(PRELOAD)

# The hooks hand their own frame to the unwinder, so it must outlive the call.
$(PRELOAD_OBJECTS): ALL_CFLAGS += -fvisibility=hidden -ftls-model=initial-exec -fno-plt \
	-fno-optimize-sibling-calls -fno-builtin-malloc -fno-builtin-free -fno-lto -Itarget/arch/$(ARCH)
$(PRELOAD_OBJECTS) $(PRELOAD): override SANITIZE :=

$(PRELOAD): $(PRELOAD_OBJECTS) target/preload/preload.map
	$(call step,LD)
	$(Q)$(CC) -shared $(ALL_LDFLAGS) -Wl,-soname,$(@F),-z,now,-z,nodelete,-z,defs \
		-Wl,--version-script=target/preload/preload.map $(filter %.o,$^) -o $@

# The Valgrind tool: a static program without libc that holds all it needs of Valgrind.
valgrind_setting = $(shell pkg-config --variable=$(1) valgrind)
TOOL := $(BUILD)/tracer-insn
TOOL_OBJECTS := $(patsubst %.c,$(BUILD)/obj/tool/%.o,$(call sources,target/valgrind) \
	lib/insn/exact/packer.c lib/insn/exact/blocks.c)
TOOL_INCLUDES = -isystem $(call valgrind_setting,includedir) -DVGA_amd64=1 -DVGO_linux=1 \
	-DVGP_amd64_linux=1 -DVGPV_amd64_linux_vanilla=1
TOOL_CFLAGS = -std=gnu11 -O2 -g -fno-pie -fno-stack-protector -fno-strict-aliasing -fno-builtin \
	-U_FORTIFY_SOURCE $(WARNINGS) $(INCLUDES) -Itarget/arch/$(ARCH) $(TOOL_INCLUDES)
# See target/valgrind/wrappers.c.
TOOL_WRAPPED := vgPlain_di_notify_mmap vgModuleLocal_read_debuginfo_dwarf3 vgPlain_getenv \
	do_minimal_initial_iropt_BB

ifeq ($(ARCH),x86_64)
PRODUCTS += $(TOOL)
INSTALL_HELPERS += $(TOOL)
endif

# Valgrind's macros for options compare an unsigned variable with a signed one.
$(BUILD)/obj/tool/target/valgrind/main.o: TOOL_CFLAGS += -Wno-sign-compare
$(BUILD)/obj/tool/%.o: %.c
	$(call step,CC)
	$(Q)$(CC) $(TOOL_CFLAGS) -MMD -MP -c $< -o $@

$(TOOL): $(TOOL_OBJECTS)
	$(call step,LD)
	$(Q)$(CC) -static -no-pie -nodefaultlibs -nostartfiles -u _start -Wl,-z,noexecstack \
		-Wl,-Ttext-segment=$(call valgrind_setting,valt_load_address) \
		$(TOOL_WRAPPED:%=-Wl,--wrap=%) $^ $(shell pkg-config --libs valgrind) \
		-lgcc-sup-amd64-linux -o $@

# The agent: the same hooks for a process that runs already. lib/agent/ carries it, and maps it there.
ifneq ($(wildcard lib/arch/$(ARCH)/native/detour.h),)
AGENT := $(BUILD)/gen/tracer-agent
AGENT_OBJECTS := $(patsubst %.c,$(BUILD)/obj/agent/%.o,$(call sources,target/agent) \
	$(filter-out %/python.c,$(call sources,target/hooks)))
# gcc would turn the loop in its memset() into a call of memset(). Clang would not, and lacks the flag.
KEEP_LOOPS = $(if $(findstring clang,$(shell $(CC) --version)),,-fno-tree-loop-distribute-patterns)
# Not $(CFLAGS): it has no libc, and its hook on operator new relies on a tail call.
AGENT_CFLAGS = -std=gnu11 -O2 -fPIE -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE \
	$(KEEP_LOOPS) -fasynchronous-unwind-tables -DNVALGRIND \
	-DHOOK_SESSION_COUNT=4 $(WARNINGS) $(INCLUDES) -Itarget/arch/$(ARCH)
LIB_OBJECTS := $(filter-out %/lib/agent/absent.o,$(LIB_OBJECTS))

$(BUILD)/obj/agent/%.o: %.c
	$(call step,CC)
	$(Q)$(CC) $(AGENT_CFLAGS) -MMD -MP -c $< -o $@

$(AGENT): $(AGENT_OBJECTS) target/agent/agent.ld
	$(call step,LD)
	$(Q)$(CC) -shared -nostdlib -Wl,-z,defs,--build-id,--eh-frame-hdr -T target/agent/agent.ld \
		$(AGENT_OBJECTS) -o $@

$(call objects,lib/agent/image.c): $(AGENT)
$(call objects,lib/agent/image.c): private ALL_CFLAGS += -Wa,-I$(dir $(AGENT))
else
LIB_OBJECTS := $(filter-out $(BUILD)/obj/lib/agent/%,$(LIB_OBJECTS)) \
	$(call objects,lib/agent/absent.c)
endif

# What the trampolines of --call lead to. It has no libc and no data of its own, touches no vector
# register, and is carried inside the programs that put it into a target.
ifneq ($(wildcard target/arch/$(ARCH)/call_entry.S),)
CALL_HOOK := $(BUILD)/gen/call-hook
$(CALL_HOOK): target/arch/$(ARCH)/call_entry.S target/calls/hook.c \
		target/arch/$(ARCH)/call_registers.h wire/call_hook.h wire/user_ring.h wire/records.h
	$(call step,CC)
	$(Q)$(CC) -std=gnu11 -O2 -fPIC -ffreestanding -mgeneral-regs-only -fno-stack-protector \
		-fasynchronous-unwind-tables -fvisibility=hidden $(WARNINGS) -I. -Ilib \
		-Itarget/arch/$(ARCH) -shared -nostdlib -e tracer_call_hook \
		-Wl,-z,defs,-z,noseparate-code,-z,noexecstack,--build-id $(filter %.S %.c,$^) -o $@

$(call objects,lib/arch/$(ARCH)/native/patching.c): $(CALL_HOOK)
$(call objects,lib/arch/$(ARCH)/native/patching.c): private ALL_CFLAGS += -Wa,-I$(dir $(CALL_HOOK))
endif
