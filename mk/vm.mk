# The QEMU guest of tests/vm. VM_CACHE keeps its root image and kernels between runs.
VM_CACHE ?= $(BUILD)/vm
VM_KERNELS := 6.1 6.12

$(VM_CACHE)/root.img: tests/vm/make-root tests/vm/guest-packages \
		$(shell find tests/vm/overlay -type f)
	$(call step,ROOT)
	$(Q)tests/vm/make-root $@

$(VM_CACHE)/%/vmlinuz: tests/vm/fetch-kernel
	$(call step,FETCH)
	$(Q)tests/vm/fetch-kernel $* $(@D)

.PHONY: vm
vm: $(VM_CACHE)/root.img $(VM_KERNELS:%=$(VM_CACHE)/%/vmlinuz)
