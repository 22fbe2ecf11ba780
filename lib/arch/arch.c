#include "arch/arch.h"

#include <elf.h>

extern const struct arch arch_x86_64, arch_arm64;

const struct arch *const architectures[] = { &arch_x86_64, &arch_arm64, NULL };

const struct arch *arch_by_name(const char *machine)
{
	if (!machine || strstr(machine, "86"))
		return &arch_x86_64;
	for (const struct arch *const *arch = architectures; *arch; arch++)
		if (!strcmp((*arch)->name, machine))
			return *arch;
	return NULL;
}

const struct arch *arch_by_elf(unsigned elf_machine)
{
	for (const struct arch *const *arch = architectures; *arch; arch++)
		if ((*arch)->elf_machine == elf_machine)
			return *arch;
	return elf_machine == EM_386 ? &arch_x86_64 : elf_machine == EM_ARM ? &arch_arm64 : NULL;
}

#define NATIVE(name) NAMED(name)
#define NAMED(name) arch_##name

const struct arch *arch_native(void)
{
	return &NATIVE(TRACER_ARCH);
}
