#include "insn/pt/engine.h"

REGISTER(insn_engines, pt_engine);
