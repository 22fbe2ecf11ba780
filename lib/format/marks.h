/* Frames that are no function's: they say what an interpreter was doing in a stack. */
#pragma once

#define MARK_COLLECTOR "[garbage collection]"
#define MARK_GIL_WAIT "[waiting for the GIL]"
#define MARK_GIL_HELD "[holding the GIL]" /* Only --native shows it. */
