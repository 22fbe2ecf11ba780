/* A copy of the running kernel's code, which no file holds as it is once patched at boot. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Appends the kernel's and its modules' code, as the ranges of a pt_object's attachment. */
struct tracer_error *kernel_code_pack(struct buf *out);
