/* Debug sections compressed with zstd, which libelf reads only from version 0.189 on. */
#pragma once

#include "symbols/elf_file.h"

/* A copy of the file with those sections unpacked. Leaves *ret closed if it has none. */
void zstd_sections_unpack(const struct elf_file *file, struct elf_file *ret);
