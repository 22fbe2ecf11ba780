// Every form of new and delete, a hundred times; the last block of each is kept. Waits for a line.
#include <cstdint>
#include <cstdio>
#include <dlfcn.h>
#include <initializer_list>
#include <new>

#include "stack_burn.h"

struct alignas(128) Wide {
	char bytes[128];
};

static void *volatile sink;
static volatile std::size_t too_much = SIZE_MAX / 4;

#define SITE(name, make, release)            \
	extern "C" KEPT void name(bool keep) \
	{                                    \
		auto *block = make;          \
		sink = block;                \
		if (!keep)                   \
			release block;       \
	}
SITE(new_object, new long, delete)
SITE(new_array, new char[100], delete[])
SITE(new_nothrow, new (std::nothrow) int, delete)
SITE(new_aligned, new Wide, delete)
SITE(new_large, new char[100000], delete[])

int main()
{
	std::puts("ready");
	std::fflush(stdout);
	std::getchar();
	try {
		// Debian's mimalloc is built as C, and aborts instead.
		if (!dlsym(RTLD_DEFAULT, "mi_malloc")) {
			sink = new char[too_much];
			return 1;
		}
	} catch (const std::bad_alloc &) {
	}
	for (int i = 0; i < 100; i++)
		for (auto site : { new_object, new_array, new_nothrow, new_aligned, new_large })
			site(i == 99);
	std::puts("done");
}
