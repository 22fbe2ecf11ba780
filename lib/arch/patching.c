#include "arch/patching.h"

const struct patch_isa *patch_isa_native(void)
{
#ifdef __x86_64__
	extern const struct patch_isa patch_isa_x86_64;
	return &patch_isa_x86_64;
#else
	return NULL;
#endif
}
