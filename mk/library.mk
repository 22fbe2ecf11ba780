# libtracer.so, the public reader: only what lib/libtracer.map lists, and only libc and zstd.
SONAME := libtracer.so.0
PRODUCTS += $(BUILD)/libtracer.so
INSTALL_LIBS += $(BUILD)/$(SONAME) $(BUILD)/libtracer.so

$(BUILD)/$(SONAME): $$(PUBLIC_OBJECTS) lib/libtracer.map
	$(call step,LD)
	$(Q)$(CC) -shared $(ALL_LDFLAGS) -Wl,-soname,$(SONAME) -Wl,-z,defs \
		-Wl,--version-script=lib/libtracer.map $(filter %.o,$^) -lzstd -o $@

$(BUILD)/libtracer.so: $(BUILD)/$(SONAME)
	$(Q)ln -sf $(SONAME) $@
