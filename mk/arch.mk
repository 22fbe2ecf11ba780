# The architecture is the one that $(CC) compiles for. In a cross-build, HOSTCC compiles what the
# build itself runs, and PKG_CONFIG finds the other machine's libraries.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)))
ARCH := $(if $(filter aarch64,$(MACHINE)),arm64,x86_64)
HOSTCC ?= $(if $(filter $(MACHINE),$(shell uname -m)),$(CC),cc)
PKG_CONFIG ?= pkg-config

ifneq ($(filter-out x86_64 aarch64,$(MACHINE)),)
$(error Tracer runs on x86-64 and arm64, and $(CC) compiles for $(MACHINE))
endif

# Sources that one architecture has alone.
ONLY_x86_64 := lib/arch/x86_64/native/% lib/inject/% lib/insn/stepper/% \
	$(filter-out %/absent.c,$(wildcard lib/insn/pt/*.c)) lib/insn/exact/packer.c \
	cli/record/insn.c cli/record/stepping.c cli/record/pt.c cli/record/watch.c \
	cli/record/patch% \
	daemon/collector/pt/% daemon/collector/sources/pt.c
ONLY_arm64 := lib/arch/arm64/native/% lib/insn/pt/absent.c
FOREIGN_SOURCES := $(ONLY_$(filter-out $(ARCH),x86_64 arm64))

LIBS_x86_64 := -lipt
# As on x86-64, so that both compute the same from a trace.
CFLAGS_arm64 := -fsigned-char -ffp-contract=off
BPF_ARCH_x86_64 := x86
BPF_ARCH_arm64 := arm64
