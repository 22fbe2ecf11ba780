# make dist: a tarball that needs only a kernel and glibc $(DIST_GLIBC). Nothing is compiled anew: the
# build's objects are linked again, in $(DIST), against that glibc. See docs/installing.md.
DIST_GLIBC := 2.28
DIST := $(BUILD)/dist
TARBALL := $(BUILD)/tracer-$(VERSION)-linux-$(ARCH).tar.gz

# conda-forge has the old glibc, and a libsystemd that was built for it and needs no other library.
DIST_CONDA ?= $(DIST)/conda
DIST_PLATFORM := linux-$(subst x86_64,64,$(MACHINE))
DIST_SYSROOT = $(abspath $(DIST_CONDA))/$(MACHINE)-conda-linux-gnu/sysroot

$(DIST_CONDA)/lib/libsystemd.so.0:
	$(Q)command -v micromamba >/dev/null || { echo "make dist needs micromamba" >&2; exit 1; }
	$(call step,FETCH)
	$(Q)rm -r $(DIST_CONDA)/lib
	$(Q)CONDA_OVERRIDE_GLIBC=$(DIST_GLIBC) micromamba create -qy -p $(abspath $(DIST_CONDA)) \
		--platform $(DIST_PLATFORM) --override-channels -c conda-forge \
		sysroot_$(DIST_PLATFORM)=$(DIST_GLIBC) libsystemd0 </dev/null

$(BUILD)/gen/glibc_names.c: packaging/dist/print_names.c
	$(call step,GEN)
	$(Q)$(HOSTCC) $(WARNINGS) -D_GNU_SOURCE $< -o $(basename $@)
	$(Q)$(basename $@) >$@

NEWER_GLIBC_OBJECTS := $(call objects,$(call sources,packaging/dist/glibc) \
	$(BUILD)/gen/glibc_names.c)
$(DIST)/libnewer-glibc.a: $(NEWER_GLIBC_OBJECTS)
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

DIST_ENV = CC='$(CC)' LIBS='$(LIBS)' DIST=$(DIST) GLIBC=$(DIST_GLIBC) SYSROOT=$(DIST_SYSROOT) \
	CONDA=$(abspath $(DIST_CONDA)) VERSION=$(VERSION)

# A traced program must not get its stat() from us.
$(PRELOAD): ALL_LDFLAGS += -Wl,--exclude-libs=libnewer-glibc.a

.PHONY: dist
dist: all $(DIST)/libnewer-glibc.a $(DIST_CONDA)/lib/libsystemd.so.0
	$(Q)rm -rf $(DIST)/stage $(PRODUCTS:$(BUILD)/%=$(DIST)/%) $(DIST)/$(SONAME)
	$(Q)ln -sfn ../obj $(DIST)/obj && ln -sfn ../gen $(DIST)/gen
	$(Q)$(DIST_ENV) packaging/dist/prepare-link
	$(Q)$(MAKE) install BUILD=$(DIST) DESTDIR=$(abspath $(DIST))/stage PREFIX=/opt/tracer \
		SYSCONFDIR=/opt/tracer/etc LDFLAGS='@$(DIST)/link/flags $(LDFLAGS)'
	$(Q)$(DIST_ENV) packaging/dist/pack $(TARBALL)
