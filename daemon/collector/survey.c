/* Nothing labels anonymous memory, so areas are told by the shapes that their makers give them. */
#include "collector/survey.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/util.h"
#include "base/vec.h"
#include "format/areas.h"

#define STATUS_SIZE_LIMIT MIB /* A user may have 65,536 groups. */
#define MAPPING_LIMIT 65536
#define AREA_LIMIT 4096
#define GLIBC_ARENA_SIZE (64 * MIB)
#define LARGEST_GUARD (64 * KIB)
#define V8_PAGE_SIZE (256 * KIB)
/* Go's first arena is at 0xc0 << 32. Java's heap ends below 32 GiB if its pointers are compressed.
 */
#define GO_HEAP_START (0xc0ULL << 32)
#define GO_HEAP_END (0x100ULL << 32)
#define JAVA_HEAP_END (32 * GIB)

struct vma {
	uint64_t start, end, anonymous;
	enum area_kind named; /* What its name says that it is. */
	bool nameless, writable, closed, executable, unreserved;
};

struct layout {
	VEC(struct vma) vmas;
	bool python, java, v8, own_malloc;
};

static uint64_t status_bytes(const char *status, const char *key)
{
	const char *line = strstr(status, key);
	return line ? strtoull(line + strlen(key), NULL, 10) * KIB : 0;
}

bool survey_counters(uint32_t tid, struct event_resident *ret)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/status", tid);
	scoped(buf_deinit) struct buf text = { 0 };
	struct tracer_error *err = read_file_at(AT_FDCWD, path, STATUS_SIZE_LIMIT, &text);
	const char *status = err ? "" : (const char *)text.data;
	tracer_error_destroy(err);
	/* The kernel escapes a newline in the thread's name, so that cannot forge a line. */
	uint64_t anonymous = status_bytes(status, "\nRssAnon:");
	*ret = (struct event_resident){
		.private_bytes = anonymous + status_bytes(status, "\nVmSwap:"),
		.anonymous_bytes = anonymous,
		.file_bytes = status_bytes(status, "\nRssFile:"),
		.shared_bytes = status_bytes(status, "\nRssShmem:"),
	};
	return ret->private_bytes;
}

static bool begins(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static void code_note(struct layout *layout, const char *file)
{
	layout->python |= begins(file, "python") || begins(file, "libpython");
	layout->java |= begins(file, "libjvm.so");
	layout->v8 |= begins(file, "node\n") || begins(file, "libnode.so");
	layout->own_malloc |= begins(file, "libjemalloc") || begins(file, "libtcmalloc") ||
			      begins(file, "libmimalloc");
}

/* "start-end rw-p offset device inode name" */
static bool vma_add(struct layout *layout, char *line)
{
	struct vma vma = { .start = strtoull(line, &line, 16) };
	vma.end = strtoull(line + 1, &line, 16);
	char access[5];
	int name_at = 0;
	if (sscanf(line, "%4s %*s %*s %*s %n", access, &name_at) != 1 || !name_at)
		return false;
	const char *name = line + name_at;
	vma.nameless = !*name || begins(name, "[anon:");
	vma.writable = !strcmp(access, "rw-p");
	vma.closed = !strcmp(access, "---p");
	vma.executable = strchr(access, 'x');
	vma.named = begins(name, "[heap]")	       ? AREA_MALLOC
		    : begins(name, "[stack]")	       ? AREA_STACKS
		    : begins(name, "[anon: Go: heap]") ? AREA_MANAGED
						       : AREA_OTHER;
	if (vma.executable)
		code_note(layout, basename(name));
	return layout->vmas.count < MAPPING_LIMIT && vec_push(&layout->vmas, vma);
}

static bool layout_read(struct layout *layout, uint32_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/smaps", tid);
	scoped_file *file = fopen(path, "re");
	scoped_free char *line = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		struct vma *last =
			layout->vmas.count ? &layout->vmas.items[layout->vmas.count - 1] : NULL;
		/* The lines about a mapping start with a capital, and an address has none. */
		if (*line < 'A' || *line > 'Z') {
			if (!vma_add(layout, line))
				return false;
		} else if (last && begins(line, "Anonymous:")) {
			last->anonymous = status_bytes(line, "Anonymous:");
		} else if (last && begins(line, "VmFlags:")) {
			last->unreserved = strstr(line, " nr");
		}
	}
	return file && feof(file) && layout->vmas.count;
}

/* glibc reserves an aligned 64 MiB for a thread's arena, and opens as much as it needs. */
static bool is_glibc_arena(const struct vma *vma, const struct vma *above)
{
	/* Only older versions map it without reserving swap, as that of Debian 12 does. */
	bool has_room = above && above->closed && above->start == vma->end &&
			above->end >= ALIGN_UP(vma->end, GLIBC_ARENA_SIZE) &&
			(vma->unreserved || !above->unreserved);
	bool is_full = vma->unreserved && vma->end % GLIBC_ARENA_SIZE == 0;
	return vma->start % GLIBC_ARENA_SIZE == 0 && (has_room || is_full);
}

static bool is_thread_stack(const struct vma *vma, const struct vma *below)
{
	return below && below->closed && below->nameless && below->end == vma->start &&
	       below->end - below->start <= LARGEST_GUARD;
}

static enum area_kind vma_classify(const struct layout *layout, size_t index)
{
	const struct vma *vma = &layout->vmas.items[index];
	if (vma->named || !vma->nameless)
		return vma->named;
	if (vma->executable)
		return AREA_CODE;
	if (!vma->writable)
		return AREA_OTHER;
	if ((vma->start >= GO_HEAP_START && vma->end <= GO_HEAP_END) ||
	    (layout->java && vma->end <= JAVA_HEAP_END))
		return AREA_MANAGED;
	if (is_glibc_arena(vma, index + 1 < layout->vmas.count ? vma + 1 : NULL))
		return AREA_MALLOC;
	if (layout->v8 && vma->unreserved && vma->start % V8_PAGE_SIZE == 0)
		return AREA_MANAGED;
	if (is_thread_stack(vma, index ? vma - 1 : NULL))
		return AREA_STACKS;
	/* These map their memory as anyone would, but without reserving swap. */
	return layout->own_malloc && vma->unreserved ? AREA_MALLOC : AREA_OTHER;
}

unsigned survey_areas(uint32_t tid, struct buf *out)
{
	struct layout layout = { 0 };
	bool whole = layout_read(&layout, tid);
	struct area area = { 0 };
	for (size_t i = 0, count = 0; whole && i < layout.vmas.count && count < AREA_LIMIT; i++) {
		const struct vma *vma = &layout.vmas.items[i];
		if (!vma->anonymous)
			continue;
		enum area_kind kind = vma_classify(&layout, i);
		if (kind != area.kind && area.kind) {
			area_put(out, &area);
			count++;
		}
		if (kind != area.kind)
			area = (struct area){ kind, vma->start };
		area.end = vma->end;
		area.resident += vma->anonymous;
	}
	if (area.kind)
		area_put(out, &area);
	vec_deinit(&layout.vmas);
	if (!whole || out->failed)
		return 0;
	return RESIDENT_SURVEYED | (layout.python ? RESIDENT_PYTHON : 0) |
	       (layout.java ? RESIDENT_JAVA : 0);
}
