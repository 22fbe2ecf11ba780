/* Intel PT as a source of executed instructions. */
#pragma once

#include "insn/stream.h"

extern const struct insn_engine pt_engine;
