/* Symbols as people read them. */
#pragma once

#include "base/buf.h"

/*
 * The function's name: C++ and Rust demangled, without parameters, and without the suffix of a
 * compiler's clone such as ".cold". A name that would grow past NAME_SIZE_LIMIT stays mangled.
 * The result lasts as long as symbol, and until scratch changes.
 */
const char *demangle(const char *symbol, struct buf *scratch);
