/* Where functions start and end, as a stripped binary's unwind table still tells. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/ranges.h"

/* Adds a range for each entry of .eh_frame, and sorts. */
void fde_ranges_read(const struct elf_file *file, struct ranges *ranges);
