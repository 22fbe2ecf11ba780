# The cross-build for arm64, in $(BUILD)/arm64, and its guests: Debian's kernels with pages of 4 and
# of 16 KiB. `make cross-arm64 CROSS=deb` builds one target there.
ARM64_SYSROOT := $(abspath $(VM_CACHE))/arm64/sysroot
ARM64_PACKAGE_6.1 := linux-image-cloud-arm64
ARM64_PACKAGE_16k := linux-image-6.12-arm64-16k
ARM64_WORKLOADS := scripted stack_shapes call_shapes heap_ledger heap_ledger_static
ARM64_PKG_CONFIG := env PKG_CONFIG_SYSROOT_DIR=$(ARM64_SYSROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig pkg-config

$(ARM64_SYSROOT)/cross/bin/g++: tests/vm/arm64/make-sysroot scripts/packages/build
	$(call step,FETCH)
	$(Q)$< $(ARM64_SYSROOT)

$(VM_CACHE)/arm64/disk.img: tests/vm/make-root tests/vm/guest-packages tests/vm/arm64/runtimes \
		$(shell find tests/vm/overlay -type f)
	$(call step,ROOT)
	$(Q)tests/vm/arm64/emulating tests/vm/make-root $@ arm64

$(VM_CACHE)/arm64-6.1/vmlinuz $(VM_CACHE)/arm64-16k/vmlinuz: $(VM_CACHE)/arm64-%/vmlinuz: \
		tests/vm/arm64/fetch-kernel
	$(call step,FETCH)
	$(Q)$< $(ARM64_PACKAGE_$*) $(@D)

.PHONY: cross-arm64 vm-arm64 test-vm-arm64 check-vm-arm64
vm-arm64: $(addprefix $(VM_CACHE)/arm64,/disk.img -6.1/vmlinuz -16k/vmlinuz)

# Return addresses are signed, as in Debian 13, Ubuntu and Fedora.
cross-arm64: $(ARM64_SYSROOT)/cross/bin/g++
	$(Q)$(MAKE) BUILD=$(BUILD)/arm64 SYSROOT=$(ARM64_SYSROOT) PKG_CONFIG='$(ARM64_PKG_CONFIG)' \
		CC='$(<D)/gcc -mbranch-protection=standard' CXX=$< $(CROSS)

test-vm-arm64: CROSS = deb $(ARM64_WORKLOADS:%=$(BUILD)/arm64/tests/workloads/%)
test-vm-arm64: vm-arm64 cross-arm64 $(BUILD)/tracectl
	TRACER_BUILD=$(abspath $(BUILD)) VM_CACHE=$(abspath $(VM_CACHE)) \
		$(PYTHON) -m pytest -n 2 --dist loadgroup --timeout 1200 tests/vm/arm64 $(TESTS)

check-vm-arm64:
	$(Q)scripts/install-packages build test deb vm arm64
	$(Q)$(MAKE) -j$(JOBS) test-vm-arm64
