#include "record/program.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/util.h"
#include "symbols/elf_file.h"

static void symbols_inspect(const struct elf_file *file, struct program_facts *facts)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	Elf_Scn *section = elf_file_section(file, ".dynsym", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name) ?: "";
		bool defined = symbol.st_shndx != SHN_UNDEF;
		facts->calls_tracer_start |= !defined && !strcmp(name, "tracer_start");
		/* AddressSanitizer refuses to run behind another library. */
		facts->defeats_preload |= !strcmp(name, defined ? "malloc" : "__asan_init");
		/* It calls mimalloc or tcmalloc by their own names. */
		facts->defeats_preload |= !defined && (!fnmatch("mi_*alloc*", name, 0) ||
						       !fnmatch("tc_*alloc*", name, 0));
	}
}

static bool has_interpreter(const struct elf_file *file)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_INTERP)
			return true;
	return false;
}

struct program_facts program_inspect(const char *path)
{
	struct program_facts facts = { 0 };
	struct stat status;
	scoped(elf_file_close) struct elf_file file = { 0 };
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || fstat(fd, &status) < 0)
		return facts;
	struct tracer_error *err = elf_file_open(fd, &file);
	tracer_error_destroy(err);
	if (err)
		return facts;
	facts.defeats_preload = file.is_32bit || !has_interpreter(&file) ||
				((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
				((status.st_mode & S_ISGID) && status.st_gid != getgid());
	symbols_inspect(&file, &facts);
	return facts;
}
