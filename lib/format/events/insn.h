/* Kinds 56-63: exact instruction traces. */
#pragma once

#define INSN_EVENTS(X)
