#include "collector/pt/kernel_code.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "base/util.h"
#include "symbols/ranges.h"

#define LISTING_LIMIT (256 * MIB)

/* The address on the line that ends with this text, or 0. */
static uint64_t symbol_address(const char *kallsyms, const char *line_end)
{
	const char *line = strstr(kallsyms, line_end);
	while (line && line > kallsyms && line[-1] != '\n')
		line--;
	return line ? strtoull(line, NULL, 16) : 0;
}

static struct tracer_error *text_find(struct ranges *text)
{
	scoped(buf_deinit) struct buf symbols = { 0 };
	TRY(read_file_at(AT_FDCWD, "/proc/kallsyms", LISTING_LIMIT, &symbols));
	uint64_t start = symbol_address((char *)symbols.data, " _stext\n");
	uint64_t end = symbol_address((char *)symbols.data, " _etext\n");
	if (!start || end <= start)
		return tracer_error_create(-EPERM, "kernel.kptr_restrict hides the addresses");
	bool added = ranges_add(text, start, end, 0);

	/* Each line is: name, size, users, dependents, state, address. */
	scoped(buf_deinit) struct buf modules = { 0 };
	tracer_error_destroy(read_file_at(AT_FDCWD, "/proc/modules", LISTING_LIMIT, &modules));
	for (char *rest = (char *)modules.data, *line; (line = strsep(&rest, "\n"));) {
		const char *size = strchr(line, ' '), *address = strstr(line, " 0x");
		if (size && address && (start = strtoull(address, NULL, 16)))
			added &= ranges_add(text, start, start + strtoull(size, NULL, 10), 0);
	}
	ranges_sort(text);
	return added ? NULL : tracer_error_nomem();
}

/* Where /proc/kcore has the address, or -1. */
static off_t core_offset(int core, uint64_t address)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	if (pread(core, &header, sizeof(header), 0) != sizeof(header))
		return -1;
	for (size_t i = 0; i < header.e_phnum; i++) {
		off_t at = (off_t)(header.e_phoff + i * sizeof(segment));
		if (pread(core, &segment, sizeof(segment), at) == sizeof(segment) &&
		    segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return (off_t)(segment.p_offset + (address - segment.p_vaddr));
	}
	return -1;
}

static struct tracer_error *range_pack(int core, uint64_t address, size_t size, struct buf *out)
{
	buf_put_varint(out, address);
	buf_put_varint(out, address);
	buf_put_varint(out, size);
	if (!buf_reserve(out, size))
		return tracer_error_nomem();
	if (pread(core, out->data + out->size, size, core_offset(core, address)) != (ssize_t)size)
		return tracer_error_create(-EIO, "/proc/kcore lacks address %#" PRIx64, address);
	out->size += size;
	return NULL;
}

struct tracer_error *kernel_code_pack(struct buf *out)
{
	scoped_fd core = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	if (core < 0)
		return tracer_error_create(errno, "open /proc/kcore");
	scoped(ranges_deinit) struct ranges text = { 0 };
	TRY(text_find(&text));
	buf_put_varint(out, text.all.count);
	for (size_t i = 0; i < text.all.count; i++) {
		/* A module's size counts its data too, which need not follow its code. */
		const struct range *range = &text.all.items[i];
		uint64_t end =
			i + 1 < text.all.count ? MIN(range->end, range[1].start) : range->end;
		TRY(range_pack(core, range->start, end - range->start, out));
	}
	return NULL;
}
