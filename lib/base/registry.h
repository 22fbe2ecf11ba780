/*
 * Tables that the linker assembles, so that a source, view or command is one file and nothing else
 * names it. Entries come in link order, which is the order of the file names. The entries' object
 * files must be linked directly: an archive member that nothing references is left out.
 */
#pragma once

#define REGISTER(table, entry)                                   \
	static const __typeof__(entry) *const entry##_in_##table \
		__attribute__((used, section("registry_" #table))) = &(entry)

#define REGISTRY_DECLARE(table, type)                                              \
	extern const type *const __start_registry_##table[] __attribute__((weak)); \
	extern const type *const __stop_registry_##table[] __attribute__((weak))

#define registry_size(table) ((size_t)(__stop_registry_##table - __start_registry_##table))
#define registry_at(table, index) (__start_registry_##table[index])

#define registry_for_each(table, entry)                       \
	for (__typeof__(**__start_registry_##table) *const *  \
		     entry##_slot = __start_registry_##table, \
		    *entry;                                   \
	     entry##_slot != __stop_registry_##table && (entry = *entry##_slot); entry##_slot++)
