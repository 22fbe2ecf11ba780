/* Where functions start and end, as a stripped binary's unwind table still tells. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/ranges.h"

/* Adds a range for each entry of .eh_frame, and sorts. Its value is where its handlers are listed.
 */
void fde_ranges_read(const struct elf_file *file, struct ranges *ranges);
/* Gives each place where an exception may enter such a range. False if they cannot be read. */
bool fde_landing_pads(const struct elf_file *file, const struct range *fde,
		      void (*fn)(void *arg, uint64_t address), void *arg);
