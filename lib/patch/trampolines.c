#include "patch/trampolines.h"

#include "patch/table.h"
#include "patch/trampoline_file.h"

struct maker {
	const struct patch_isa *isa;
	const struct trampolines_spec *spec;
	struct table table;
	struct assembly assembly;
	uint32_t windows_made, sites_made;
	/* The function at hand, and where its sites are in the table. */
	const struct patch_function *function;
	struct hook_site *sites;
};

static void maker_deinit(struct maker *maker)
{
	free(maker->table.header);
	buf_deinit(&maker->assembly.code);
	vec_deinit(&maker->assembly.rows);
}

/* NULL if the function has no such site. */
static const struct hook_call *hook_at(const struct maker *maker, uint64_t address, bool is_entry,
				       struct hook_call *room)
{
	uint64_t table = maker->spec->address + TABLE_OFFSET;
	vec_for_each(&maker->function->sites, site) {
		if (site->address + maker->spec->bias != address || site->is_entry != is_entry)
			continue;
		const struct hook_site *stored =
			maker->sites + (site - maker->function->sites.items);
		*room = (struct hook_call){
			table + offsetof(struct table_header, hook),
			table + (uint64_t)((const char *)stored -
					   (const char *)maker->table.header),
		};
		return room;
	}
	return NULL;
}

/* Jumps within the window go where moved_to says, which is right from the second time on. */
static void window_assemble(struct maker *maker, struct bytes code, struct table_window *window)
{
	const struct patch_isa *isa = maker->isa;
	struct assembly *out = &maker->assembly;
	struct patch_instruction is = { 0 };
	struct hook_call room;
	for (size_t at = 0; at < code.size && !out->code.failed; at += is.size) {
		struct bytes rest = { code.data + at, code.size - at };
		out->code.failed |= !isa->decode(rest, window->address + at, &is);
		out->depth = is.kind == INSTRUCTION_CALL ? isa->call_depth : 0;
		window->moved_to[at] =
			(uint16_t)(out->address + out->code.size - window->trampoline);
		if (hook_at(maker, is.address, true, &room))
			isa->put_hook(out, is.address, &room);
		uint64_t within = is.target - window->address;
		uint64_t target = within && within < code.size
					  ? window->trampoline + window->moved_to[within]
					  : is.target;
		isa->put_moved(out, rest, &is, target, hook_at(maker, is.address, false, &room));
	}
	uint64_t end = window->address + code.size;
	if (is.kind == INSTRUCTION_OTHER || is.kind == INSTRUCTION_BRANCH)
		isa->put_jump(out, end, end);
	out->out_of_reach |= !isa->patch_encode(window->address, window->trampoline,
						is.kind == INSTRUCTION_CALL, window->patch);
}

static void window_make(struct maker *maker, const struct window *planned)
{
	struct assembly *out = &maker->assembly;
	struct table_window *window = &maker->table.windows[maker->windows_made++];
	struct bytes code = {
		maker->function->code.data + (planned->address - maker->function->start),
		planned->size,
	};
	window->address = planned->address + maker->spec->bias;
	window->trampoline = out->address + out->code.size;
	memcpy(window->original, code.data, maker->isa->patch_size);
	size_t size = out->code.size, row_count = out->rows.count;
	window_assemble(maker, code, window);
	out->code.size = size;
	out->rows.count = row_count;
	window_assemble(maker, code, window);
}

static void function_make(struct maker *maker, const struct patch_function *function,
			  struct table_function *ret)
{
	*ret = (struct table_function){
		.start = function->start + maker->spec->bias,
		.first_window = maker->windows_made,
		.window_count = (uint32_t)function->windows.count,
		.first_site = maker->sites_made,
		.site_count = (uint32_t)function->sites.count,
	};
	maker->function = function;
	maker->sites = maker->table.sites + maker->sites_made;
	vec_for_each(&function->sites, site)
		maker->table.sites[maker->sites_made++] = (struct hook_site){
			site->key,
			site->stack_offset,
			site->is_entry,
		};
	vec_for_each(&function->windows, window)
		window_make(maker, window);
}

struct tracer_error *trampolines_make(const struct trampolines_spec *spec, struct buf *ret)
{
	struct table_header header = { TABLE_MAGIC, spec->plan->file_key, spec->hook,
				       (uint32_t)spec->functions.count };
	vec_for_each(&spec->functions, function) {
		header.window_count += (uint32_t)(*function)->windows.count;
		header.site_count += (uint32_t)(*function)->sites.count;
	}
	scoped(maker_deinit) struct maker maker = { patch_isa_native(), spec };
	size_t size = table_size(&header);
	if (!(maker.table.header = calloc(1, size)))
		return tracer_error_nomem();
	*maker.table.header = header;
	maker.table = table_at(maker.table.header);
	maker.assembly.address = spec->address + trampoline_file_code_offset(size);
	for (size_t i = 0; i < spec->functions.count; i++)
		function_make(&maker, spec->functions.items[i], &maker.table.functions[i]);
	if (maker.assembly.out_of_reach)
		return tracer_error_create(-ERANGE,
					   "there is no free address near enough to its code");
	trampoline_file_put(ret, (struct bytes){ (void *)maker.table.header, size },
			    &maker.assembly);
	return ret->failed || maker.assembly.code.failed ? tracer_error_nomem() : NULL;
}
