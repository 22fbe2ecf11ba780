#include "syscall/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "text/suggest.h"

enum syscall_class {
	CLASS_FILE,
	CLASS_DESC,
	CLASS_NETWORK,
	CLASS_MEMORY,
	CLASS_PROCESS,
	CLASS_SIGNAL,
};

static const char *const class_names[] = {
	"%file", "%desc", "%network", "%memory", "%process", "%signal", NULL,
};

static bool class_has(enum syscall_class class, const struct syscall_info *info)
{
	static const unsigned traits[] = {
		[CLASS_DESC] = TRAIT_NEW_FD,   [CLASS_NETWORK] = TRAIT_NETWORK,
		[CLASS_MEMORY] = TRAIT_MEMORY, [CLASS_PROCESS] = TRAIT_PROCESS,
		[CLASS_SIGNAL] = TRAIT_SIGNAL,
	};
	return (info->traits & traits[class]) || (class == CLASS_FILE && info->path_arg >= 0) ||
	       (class == CLASS_DESC && info->fd_arg >= 0);
}

struct tracer_error *syscall_select(struct syscall_selection *selection, const char *item)
{
	bool removes = item[0] == '!', found = false;
	item += removes;
	size_t class = 0;
	if (item[0] == '%')
		TRY(choice_find("class of syscalls", item, class_names, &class));
	if (removes && !selection->begun)
		memset(selection->has, true, sizeof(selection->has));
	selection->begun = true;

	struct suggestion suggestion = { .typed = item };
	for (uint32_t nr = 0; nr < SYSCALL_NR_LIMIT; nr++) {
		const struct syscall_info *info = syscall_info(nr);
		if (!info)
			continue;
		if (item[0] == '%' ? class_has(class, info) : !fnmatch(item, info->name, 0)) {
			selection->has[nr] = !removes;
			found = true;
		} else if (!found) {
			suggestion_offer(&suggestion, info->name);
		}
	}
	return found ? NULL : suggestion_error(&suggestion, "syscall");
}

struct tracer_error *syscall_select_listed(struct syscall_selection *selection, const json_t *items)
{
	if (!json_array_size(items))
		memset(selection->has, true, sizeof(selection->has));
	for (size_t i = 0; i < json_array_size(items); i++)
		TRY(syscall_select(selection, json_string_value(json_array_get(items, i)) ?: ""));
	return NULL;
}
