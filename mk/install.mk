# libtracer.so, the public reader: only what lib/libtracer.map lists, and only libc and zstd.
SONAME := libtracer.so.0
PUBLIC_OBJECTS := $(call objects,$(call sources,lib/base lib/format lib/model lib/reader) \
	$(addprefix lib/insn/exact/,decoder.c iterator.c shape.c))
PRODUCTS += $(BUILD)/libtracer.so
INSTALL_LIBS += $(BUILD)/$(SONAME) $(BUILD)/libtracer.so

$(BUILD)/$(SONAME): $(PUBLIC_OBJECTS) lib/libtracer.map
	$(call step,LD)
	$(Q)$(CC) -shared $(ALL_LDFLAGS) -Wl,-soname,$(SONAME) -Wl,-z,defs \
		-Wl,--version-script=lib/libtracer.map $(filter %.o,$^) -lzstd -o $@

$(BUILD)/libtracer.so: $(BUILD)/$(SONAME)
	$(Q)ln -sf $(SONAME) $@

# make install, uninstall, deb and rpm. Other parts add to INSTALL_LIBS (with their links) and to
# INSTALL_HELPERS (files or directories). The programs find each other and the helpers by their
# relative places, so LIBDIR is lib or lib64 and SBINDIR is sbin or bin, under PREFIX.
LIBDIR ?= $(PREFIX)/lib
SBINDIR ?= $(PREFIX)/sbin
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
SYSCONFDIR ?= /etc
# zsh searches one directory under /usr, and another under /usr/local.
ZSHDIR ?= $(PREFIX)/share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

INSTALL_HELPERS += packaging/clickhouse
INSTALL_ENV = DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' UNITDIR='$(UNITDIR)' ZSHDIR='$(ZSHDIR)' \
	SYSUSERSDIR='$(SYSUSERSDIR)' SYSCONFDIR='$(SYSCONFDIR)' VERSION=$(VERSION) BUILD=$(BUILD) \
	LIBDIR='$(LIBDIR)' SBINDIR='$(SBINDIR)' LIBRARIES='$(INSTALL_LIBS)' HELPERS='$(INSTALL_HELPERS)'

.PHONY: install uninstall deb rpm
install: all $$(INSTALL_LIBS) $$(INSTALL_HELPERS)
	$(Q)$(INSTALL_ENV) packaging/install

uninstall:
	$(Q)$(INSTALL_ENV) packaging/install --undo

deb: all
	$(Q)scripts/install-packages deb
	$(Q)packaging/make-deb $(VERSION) $(BUILD) $(ARCH:x86_64=amd64)

rpm:
	$(Q)packaging/make-rpm $(VERSION) $(BUILD) $(RPMFLAGS)
