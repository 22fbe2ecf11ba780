/* The agent's ELF file: carried in this program, and mapped into others. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/state.h"
#include "sys/memfd.h"

#define NAME_ID_SIZE 8

__asm__(".pushsection .rodata\nagent_image_start:\n.incbin \"tracer-agent\"\nagent_image_end:\n"
	".popsection");
extern const unsigned char agent_image_start[] __attribute__((visibility("hidden")));
extern const unsigned char agent_image_end[] __attribute__((visibility("hidden")));

struct tracer_error *image_init(struct agent_image *image)
{
	struct bytes bytes = { agent_image_start,
			       (uintptr_t)agent_image_end - (uintptr_t)agent_image_start };
	void *copy = malloc(bytes.size);
	if (!copy)
		return tracer_error_nomem();
	TRY(elf_file_adopt(memcpy(copy, bytes.data, bytes.size), bytes.size, &image->elf));
	if (!symtab_add_file(&image->symbols, &image->elf))
		return tracer_error_nomem();
	char *end = stpcpy(image->path, MEMFD_PATH_PREFIX "tracer-agent-");
	for (size_t i = 0; i < MIN(image->elf.build_id.size, NAME_ID_SIZE); i++)
		end += sprintf(end, "%02x", image->elf.build_id.data[i]);
	return memfd_create_sealed(image->path + strlen(MEMFD_PATH_PREFIX), bytes, &image->fd);
}

void image_deinit(struct agent_image *image)
{
	close_if_open(&image->fd);
	symtab_deinit(&image->symbols);
	elf_file_close(&image->elf);
}

static const struct symbol *symbol_named(const struct agent *agent, const char *name)
{
	vec_for_each(&agent->recording->image.symbols.symbols, symbol)
		if (!strcmp(symbol->name, name))
			return symbol;
	abort(); /* The image and this code are built together. */
}

uint64_t image_symbol(const struct agent *agent, const char *name)
{
	return agent->base + symbol_named(agent, name)->address;
}

struct tracer_error *control_write(struct agent *agent, const void *field, size_t size)
{
	uint64_t offset = (uint64_t)((const char *)field - (const char *)&agent->control);
	return inject_write(agent->inject, image_symbol(agent, "agent_control") + offset, field,
			    size);
}

bool image_is_mapped_by(const struct agent *agent, const struct inject_mapping *mapping)
{
	const char *path = agent->recording->image.path;
	return !strncmp(mapping->path, path, strlen(path));
}

struct tracer_error *image_find(struct agent *agent)
{
	vec_for_each(inject_maps(agent->inject), mapping)
		if (!mapping->offset && image_is_mapped_by(agent, mapping))
			agent->base = mapping->start;
	if (!agent->base)
		return NULL;
	return inject_read(agent->inject, image_symbol(agent, "agent_control"), &agent->control,
			   sizeof(agent->control));
}

static struct tracer_error *symbol_advise(struct agent *agent, const char *name, size_t index,
					  size_t count, int advice)
{
	uint64_t size = symbol_named(agent, name)->size / count;
	return INJECT_SYSCALL(agent->inject, NULL, SYS_madvise,
			      image_symbol(agent, name) + index * size, size, advice);
}

void image_clear(struct agent *agent, const char *name, size_t index, size_t count)
{
	tracer_error_destroy(symbol_advise(agent, name, index, count, MADV_DONTNEED));
}

/* The code comes last, so that an agent which can be found is whole. */
static struct tracer_error *image_complete(struct agent *agent, uint64_t size)
{
	const struct agent_image *image = &agent->recording->image;
	TRY(symbol_advise(agent, "agent_identity", 0, 1, MADV_WIPEONFORK));
	/* Its tables are sparse. */
	tracer_error_destroy(INJECT_SYSCALL(agent->inject, NULL, SYS_madvise, agent->base, size,
					    MADV_NOHUGEPAGE));
	struct inject_file code = { image->fd, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
				    agent->base, image->elf.segments.items[0].memory_size };
	return inject_map_files(agent->inject, &code, 1);
}

struct tracer_error *image_load(struct agent *agent)
{
	const struct elf_segment *data = &agent->recording->image.elf.segments.items[1];
	uint64_t size = data->address + data->memory_size;
	TRY(inject_map(agent->inject, 0, size, PROT_READ | PROT_WRITE, &agent->base));
	struct tracer_error *err = image_complete(agent, size);
	if (err)
		tracer_error_destroy(
			INJECT_SYSCALL(agent->inject, NULL, SYS_munmap, agent->base, size));
	return err;
}
