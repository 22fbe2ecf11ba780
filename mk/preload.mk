# libtracer-preload.so runs inside other people's programs: it needs only libc, is never built with
# sanitizers, and stays mapped once loaded. It takes a private copy of libgcc's unwinder.
PRELOAD := $(BUILD)/libtracer-preload.so
PRELOAD_OBJECTS := $(call objects,$(call sources,preload))
PRODUCTS += $(PRELOAD)
INSTALL_LIBS += $(PRELOAD)

# The hooks hand their own frame to the unwinder, so it must outlive the call.
$(PRELOAD_OBJECTS): ALL_CFLAGS += -fvisibility=hidden -ftls-model=initial-exec -fno-plt \
	-fno-optimize-sibling-calls -fno-builtin-malloc -fno-builtin-free -fno-lto
$(PRELOAD_OBJECTS) $(PRELOAD): override SANITIZE :=

$(PRELOAD): $(PRELOAD_OBJECTS) preload/preload.map
	$(call step,LD)
	$(Q)$(CC) -shared $(ALL_LDFLAGS) -static-libgcc -Wl,-soname,$(@F),-z,now,-z,nodelete,-z,defs \
		-Wl,--version-script=preload/preload.map $(filter %.o,$^) -o $@

$(BUILD)/tests/workloads/regions: $(PRELOAD)
$(BUILD)/tests/workloads/regions: WORKLOAD_FLAGS = -L$(BUILD) -ltracer-preload \
	'-Wl,-rpath,$$ORIGIN/../..'

TEST_PRODUCTS += $(BUILD)/tests/workloads/heap_ledger_static
$(BUILD)/tests/workloads/heap_ledger_static: tests/workloads/heap_ledger.c
	$(call step,CC)
	$(Q)$(CC) $(WORKLOAD_CFLAGS) $< -static -o $@
