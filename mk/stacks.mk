# libiberty demangles, and liblzma opens MiniDebugInfo. libdebuginfod is loaded only when asked for.
LIBS += -liberty -llzma
SKELETON_HEADERS += stack_limits.h

$(BUILD)/obj/tests/unit/test_opener.o: INCLUDES += -Idaemon
$(BUILD)/tests/unit/test_opener: $(call objects,$(wildcard daemon/collector/files/*.c) \
	daemon/writer/stacks/remote_finder.c)
