#pragma once

/*
 * Defines `name` as a file's text, with a NUL after it. The path is from the top of the source
 * tree, or under one of the assembler's -I; make has to be told that the object depends on it.
 */
#define EMBED(name, path)                                                                        \
	__asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection"); \
	extern const char name[] __attribute__((visibility("hidden")))
