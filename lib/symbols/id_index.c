#include "symbols/id_index.h"

#include <fts.h>

#include "base/util.h"
#include "symbols/elf_file.h"
#include "symbols/finder.h"

/* So that naming "/" does not take the time that a request has. */
#define ENTRY_LIMIT 50000

static void id_index_add(struct id_index *index, const char *path)
{
	scoped_fd fd = open_regular(path);
	scoped(elf_file_close) struct elf_file file = { 0 };
	if (fd >= 0)
		tracer_error_destroy(elf_file_open(fd, &file));
	GElf_Shdr header;
	bool has_lines = elf_file_has_debug(&file, "line") || elf_file_has_debug(&file, "str");
	if (!file.build_id.size || (!has_lines && !elf_file_section(&file, ".symtab", &header)))
		return;
	uint32_t id = intern_add(&index->ids, file.build_id.data, file.build_id.size);
	if (!id || !vec_ensure(&index->paths, id + 1) || (index->paths.items[id] && !has_lines))
		return;
	free(index->paths.items[id]);
	index->paths.items[id] = strdup(path);
}

static void id_index_build(struct id_index *index, char *const *dirs)
{
	FTS *walk = fts_open(dirs, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return;
	const FTSENT *entry;
	for (size_t count = 0; count < ENTRY_LIMIT && (entry = fts_read(walk)); count++)
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
			id_index_add(index, entry->fts_path);
	fts_close(walk);
}

const char *id_index_find(struct id_index *index, char *const *dirs, struct bytes build_id)
{
	if (!index->built && dirs)
		id_index_build(index, dirs);
	index->built = true;
	uint32_t id = intern_find(&index->ids, build_id.data, build_id.size);
	return id && id < index->paths.count ? index->paths.items[id] : NULL;
}

void id_index_deinit(struct id_index *index)
{
	vec_for_each(&index->paths, path)
		free(*path);
	vec_deinit(&index->paths);
	intern_deinit(&index->ids);
}
