/* The syscalls that `-e mmap` records. */
#pragma once

#include <stdint.h>

/* The call's enum mmap_op, or -1. */
int mmap_family_op(uint32_t nr);
