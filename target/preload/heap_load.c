/* Puts the hooks that no symbol of this library leads to in place, as it is loaded. */
#include <pthread.h>

#include "heap.h"
#include "target/common/unseen.h"
#include "target/hooks/python.h"

/* With their parent's credit, workers that do the same would all be sampled, or none of them. */
static void child_begin(void)
{
	*host.identity = heap_thread.credit = 0;
}

static void interpreters_find(void)
{
	host.has_interpreter = symbol_find(RTLD_DEFAULT, "ruby_version") ||
			       symbol_find(RTLD_DEFAULT, "executor_globals");
	python_hook((struct python_api){
		symbol_find(RTLD_DEFAULT, "PyMem_GetAllocator"),
		symbol_find(RTLD_DEFAULT, "PyMem_SetAllocator"),
		symbol_find(RTLD_DEFAULT, "PyGILState_GetThisThreadState"),
		symbol_find(RTLD_DEFAULT, "Py_Version"),
	});
}

/* Tells the writer that the process has the library, even if it never allocates. */
__attribute__((constructor)) static void heap_load(void)
{
	KEEP_ERRNO;
	UNSEEN_SCOPE;
	heap_introduce(this_thread());
	if (!hook_sessions[0].ring)
		return;
	pthread_atfork(NULL, NULL, child_begin);
	libc_exports_redirect();
	interpreters_find();
}
