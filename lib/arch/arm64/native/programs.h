/* How Linux runs programs on arm64. */
#pragma once

#define DYNAMIC_LOADER "/lib/ld-linux-aarch64.so.1"
