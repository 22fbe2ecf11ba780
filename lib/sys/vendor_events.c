#include "sys/vendor_events.h"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <string.h>

#include "sys/pmu.h"
#include "wire/settings.h"

/* Without ':' and '=', which libpfm4 reads as another PMU or a setting. */
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."

static __typeof__(&pfm_get_os_event_encoding) encode;

/* Loaded only when a name is none of ours: relocating its tables would slow every command. */
static void library_load(void)
{
	void *library = dlopen("libpfm.so.4", RTLD_LAZY);
	__typeof__(&pfm_initialize) initialize = library ? dlsym(library, "pfm_initialize") : NULL;
	if (initialize && initialize() == PFM_SUCCESS && !pmu_type(PMU_DIRECTORY, "cpu_core"))
		encode = dlsym(library, "pfm_get_os_event_encoding");
}

bool vendor_event_find(const char *name, struct vendor_event *ret)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t size = strspn(name, NAME_CHARACTERS);
	if (!size || name[size] || size >= COUNTER_NAME_SIZE)
		return false;
	pthread_once(&once, library_load);
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };
	if (!encode ||
	    encode(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request) != PFM_SUCCESS)
		return false;
	/* A suffix such as ".u" would be lost, since only the configuration is passed on. */
	if (attr.type != PERF_TYPE_RAW || attr.exclude_user || attr.exclude_kernel)
		return false;
	*ret = (struct vendor_event){ attr.config, attr.config1 };
	return true;
}
