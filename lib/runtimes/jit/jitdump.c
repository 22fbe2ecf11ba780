/* Reads perf's jitdump format, as tools/perf/Documentation/jitdump-specification.txt has it. */
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/util.h"
#include "runtimes/jit/code_list.h"

#define MAGIC 0x4a695444
#define OWN_CLOCK 1		 /* A flag: its times are the processor's. */
#define READ_LIMIT MIB		 /* Of one record. */
#define LOAD_READ_SIZE (8 * KIB) /* Its name, without the code that follows. */

enum {
	RECORD_LOAD,
	RECORD_MOVE,
	RECORD_LINES,
};

struct file_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct record_header {
	uint32_t kind, size;
	uint64_t time;
};

static struct bytes text_take(struct cursor *cur)
{
	struct bytes text =
		cursor_take(cur, strnlen((const char *)cur->data + cur->pos, cursor_left(cur)));
	cursor_take(cur, 1);
	return text;
}

/* They come before their code's record, which takes those that no earlier code has. */
static void lines_read(struct cursor *cur, struct code_list *list)
{
	struct bytes last = { 0 };
	uint32_t file = 0;
	cursor_u64(cur);
	for (uint64_t count = cursor_u64(cur); count && !cur->failed; count--) {
		struct jit_line line = { .address = cursor_u64(cur) };
		line.line = cursor_u32(cur);
		cursor_u32(cur);
		struct bytes name = text_take(cur);
		if (!last.data ||
		    (!bytes_equal(name, last) && !bytes_equal(name, bytes_of_string("\xff"))))
			file = code_list_text(list, last = name);
		line.file = file;
		if (!cur->failed && !vec_push(&list->lines, line))
			return;
	}
}

static void record_read(uint32_t kind, struct cursor *cur, struct jit_code code,
			struct code_list *list)
{
	if (kind == RECORD_LINES) {
		lines_read(cur, list);
		return;
	}
	const struct jit_code *last =
		list->codes.count ? &list->codes.items[list->codes.count - 1] : NULL;
	code.first_line = last ? last->first_line + last->line_count : 0;
	cursor_take(cur, 2 * sizeof(uint32_t) + sizeof(uint64_t));
	code.start = cursor_u64(cur);
	if (kind == RECORD_MOVE) {
		const struct jit_code *old = code_list_find(list, code.start, code.latest);
		code.start = cursor_u64(cur);
		code.size = old ? old->size : 0;
		code.name = old ? old->name : 0;
	} else {
		code.size = cursor_u64(cur);
		cursor_u64(cur);
		code.name = code_list_text(list, text_take(cur));
		code.line_count = (uint32_t)list->lines.count - code.first_line;
	}
	if (!cur->failed)
		code_list_add(list, code);
}

void jitdump_read(struct code_file *file, struct code_list *list)
{
	struct file_header top;
	struct record_header header;
	struct stat status;
	uint64_t earliest = file->read_time, now = file->read_time = now_ns();
	if (fstat(file->fd, &status) < 0 || (uint64_t)status.st_size <= file->position ||
	    pread(file->fd, &top, sizeof(top), 0) != sizeof(top) || top.magic != MAGIC)
		return;
	scoped(buf_deinit) struct buf body = { 0 };
	for (file->position = file->position ?: top.size;
	     !code_list_is_full(list) &&
	     pread(file->fd, &header, sizeof(header), (off_t)file->position) == sizeof(header) &&
	     header.size >= sizeof(header) &&
	     file->position + header.size <= (uint64_t)status.st_size;
	     file->position += header.size) {
		size_t size = MIN(header.size - sizeof(header),
				  header.kind == RECORD_LINES ? READ_LIMIT : LOAD_READ_SIZE);
		if (header.kind > RECORD_LINES || !size || !buf_reserve(&body, size) ||
		    pread(file->fd, body.data, size, (off_t)(file->position + sizeof(header))) !=
			    (ssize_t)size)
			continue;
		bool timed = !(top.flags & OWN_CLOCK) && header.time <= now;
		struct jit_code code = { .earliest = timed ? header.time : earliest,
					 .latest = timed ? header.time : now };
		record_read(header.kind, &(struct cursor){ body.data, size }, code, list);
	}
}
