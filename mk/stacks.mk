# libiberty demangles, and liblzma opens MiniDebugInfo. libdebuginfod is loaded only when asked for.
LIBS += -liberty -llzma
SKELETON_HEADERS += stack_limits.h
