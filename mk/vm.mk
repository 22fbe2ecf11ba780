# The QEMU guest of tests/vm. VM_CACHE keeps its root image and kernels between runs.
VM_CACHE ?= $(BUILD)/vm
VM_KERNELS := 6.1 6.12

$(VM_CACHE)/disk.img: tests/vm/make-root tests/vm/guest-packages \
		$(shell find tests/vm/overlay -type f)
	$(call step,ROOT)
	$(Q)tests/vm/make-root $@

$(VM_CACHE)/%/vmlinuz: tests/vm/fetch-kernel
	$(call step,FETCH)
	$(Q)tests/vm/fetch-kernel $* $(@D)

# Kbuild is run afresh, without this make's variables and job server.
$(VM_CACHE)/%/pt_standin.ko: $(wildcard tests/vm/standin/*) $(VM_CACHE)/%/vmlinuz
	$(call step,KMOD)
	$(Q)rm -rf $(@D)/standin && cp -r tests/vm/standin $(@D)
	$(Q)env -i PATH="$$PATH" make -s -C $(@D)/headers/ M=$(abspath $(@D))/standin \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
	$(Q)cp $(@D)/standin/pt_standin.ko $@

.PHONY: vm test-vm check-vm
vm: $(VM_CACHE)/disk.img $(foreach file,vmlinuz pt_standin.ko,$(VM_KERNELS:%=$(VM_CACHE)/%/$(file)))

# One guest for each kernel, side by side. TESTS adds pytest's options, as in TESTS='-k hotplug'.
test-vm: vm deb $(addprefix $(BUILD)/tests/,pt/step pt/encode workloads/scripted \
		workloads/heap_ledger_static workloads/memory_cases load/crowd)
	TRACER_BUILD=$(abspath $(BUILD)) VM_CACHE=$(abspath $(VM_CACHE)) \
		$(PYTHON) -m pytest -n 2 --dist loadgroup tests/vm $(TESTS)

check-vm:
	$(Q)scripts/install-packages build test deb vm
	$(Q)$(MAKE) -j$(JOBS) test-vm

# So that its addresses in the guest are those that single-stepping finds here.
$(BUILD)/tests/workloads/scripted: WORKLOAD_FLAGS = -static -no-pie
