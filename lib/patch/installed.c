#include "patch/installed.h"

#include "base/util.h"

static bool table_is_sound(const struct table *table)
{
	const struct table_header *header = table->header;
	for (size_t i = 0; i < header->function_count; i++) {
		const struct table_function *function = &table->functions[i];
		if ((uint64_t)function->first_window + function->window_count >
			    header->window_count ||
		    (uint64_t)function->first_site + function->site_count > header->site_count)
			return false;
	}
	return true;
}

static struct tracer_error *table_read(struct inject *inject, const struct inject_mapping *mapping,
				       uint64_t hook, installed_tables *tables)
{
	uint64_t address = mapping->start + TABLE_OFFSET;
	struct table_header header;
	TRY(inject_read(inject, address, &header, sizeof(header)));
	size_t size = table_size(&header);
	if (header.magic != TABLE_MAGIC || header.hook != hook || size > mapping->end - address)
		return NULL;
	scoped_free struct table_header *copy = malloc(size);
	if (!copy || !vec_reserve(tables, tables->count + 1))
		return tracer_error_nomem();
	*copy = header;
	TRY(inject_read(inject, address + sizeof(header), copy + 1, size - sizeof(header)));
	struct table table = table_at(copy);
	if (table_is_sound(&table))
		tables->items[tables->count++] =
			(struct installed_table){ address, table_at(take_ptr(copy)) };
	return NULL;
}

struct tracer_error *installed_read(struct inject *inject, uint64_t hook, installed_tables *tables)
{
	static const char path[] = "/memfd:" TRAMPOLINES_NAME;
	installed_deinit(tables);
	vec_for_each(inject_maps(inject), mapping)
		if (!mapping->offset && !strncmp(mapping->path, path, strlen(path)))
			TRY(table_read(inject, mapping, hook, tables));
	return NULL;
}

/* Hooks read these bytes meanwhile, but of each site only one byte differs. */
struct tracer_error *installed_store(struct inject *inject, const installed_tables *tables)
{
	vec_for_each(tables, installed) {
		const struct table *table = &installed->table;
		size_t offset = (size_t)((char *)table->sites - (char *)table->header);
		TRY(inject_write(inject, installed->address + offset, table->sites,
				 table->header->site_count * sizeof(*table->sites)));
	}
	return NULL;
}

void installed_deinit(installed_tables *tables)
{
	vec_for_each(tables, installed)
		free(installed->table.header);
	vec_deinit(tables);
}

struct installed_function installed_at(const struct table *table, size_t index)
{
	const struct table_function *entry = &table->functions[index];
	return (struct installed_function){ entry, table->windows + entry->first_window,
					    table->sites + entry->first_site };
}

static int start_compare(const void *key, const void *item)
{
	return COMPARE(*(const uint64_t *)key, ((const struct table_function *)item)->start);
}

struct installed_function installed_find(const installed_tables *tables, uint64_t file_key,
					 uint64_t start)
{
	vec_for_each(tables, installed) {
		const struct table *table = &installed->table;
		const struct table_function *found =
			bsearch(&start, table->functions, table->header->function_count,
				sizeof(*found), start_compare);
		if (found && table->header->file_key == file_key)
			return installed_at(table, (size_t)(found - table->functions));
	}
	return (struct installed_function){ 0 };
}

bool window_holds(struct inject *inject, const struct table_window *window, const uint8_t *bytes)
{
	uint8_t present[PATCH_SIZE_LIMIT];
	size_t size = patch_isa_native()->patch_size;
	struct tracer_error *err = inject_read(inject, window->address, present, size);
	tracer_error_destroy(err);
	return !err && !memcmp(present, bytes, size);
}

bool installed_is_applied(struct inject *inject, struct installed_function function)
{
	for (size_t i = 0; function.entry && i < function.entry->window_count; i++)
		if (window_holds(inject, &function.windows[i], function.windows[i].patch))
			return true;
	return false;
}
