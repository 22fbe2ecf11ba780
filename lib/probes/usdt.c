#include "probes/usdt.h"

#include "base/cursor.h"
#include "base/util.h"
#include "symbols/symtab.h"

#define NOTE_TYPE 3
#define NOTE_OWNER "stapsdt"
#define ARGUMENT_TEXT_SIZE 192

struct notes {
	struct elf_file file;
	struct symtab symbols; /* Read when an argument first names one. */
	uint64_t base;	       /* The address of .stapsdt.base, or 0. */
};

static void notes_deinit(struct notes *notes)
{
	symtab_deinit(&notes->symbols);
	elf_file_close(&notes->file);
}

/* 0 unless exactly one address has the name. */
static uint64_t symbol_address(struct notes *notes, const char *name)
{
	if (!notes->symbols.symbols.count && !symtab_add_file(&notes->symbols, &notes->file))
		return 0;
	uint64_t address = 0;
	vec_for_each(&notes->symbols.symbols, symbol) {
		if (strcmp(symbol->name, name) != 0)
			continue;
		if (address && address != symbol->address)
			return 0;
		address = symbol->address;
	}
	return address;
}

/* SIZE@OPERAND, where a negative size is of a signed value. */
static struct usdt_argument argument_parse(struct notes *notes, const char *text, uint64_t site)
{
	char *end;
	long size = strtol(text, &end, 10);
	struct operand operand = { 0 };
	const struct arch *arch = notes->file.arch;
	if (*end != '@' || size < -8 || size > 8 || !arch->parse_operand ||
	    !arch->parse_operand(end + 1, &operand))
		return (struct usdt_argument){ 0 };
	uint64_t address = *operand.symbol ? symbol_address(notes, operand.symbol) : site;
	int64_t offset = (int64_t)((uint64_t)operand.offset + address - site);
	if (!address || (labs(size) == 8 && offset != (int32_t)offset))
		return (struct usdt_argument){ 0 };
	struct usdt_argument argument = { .size = (uint8_t)labs(size), .is_signed = size < 0 };
	argument.place.offset = (int32_t)offset;
	argument.place.has_register = operand.has_register;
	argument.place.saved_index = operand.saved_index;
	argument.place.load_size = operand.in_memory ? argument.size : 0;
	return argument;
}

/* Spaces part them, except after a comma. */
static void arguments_parse(struct notes *notes, const char *text, uint64_t address,
			    struct usdt_site *site)
{
	while (*text && *text != ':' && site->argument_count < USDT_ARGUMENT_LIMIT) {
		size_t size = 1;
		while (text[size] && (text[size] != ' ' || text[size - 1] == ','))
			size++;
		char one[ARGUMENT_TEXT_SIZE];
		bytes_to_string((struct bytes){ (const void *)text, size }, one, sizeof(one));
		site->arguments[site->argument_count++] = argument_parse(notes, one, address);
		text += size + strspn(text + size, " ");
	}
}

static const char *string_take(struct cursor *cur)
{
	const char *text = (const char *)cur->data + cur->pos;
	cursor_take(cur, strnlen(text, cursor_left(cur)) + 1);
	return text;
}

static bool note_parse(struct notes *notes, struct bytes note, struct usdt_site *site)
{
	struct cursor cur = cursor_of(note);
	uint64_t address = cursor_u64(&cur), base = cursor_u64(&cur), semaphore = cursor_u64(&cur);
	const char *provider = string_take(&cur), *name = string_take(&cur);
	const char *arguments = string_take(&cur);
	/* A prelinked file has moved since the note was written. */
	uint64_t shift = notes->base && base ? notes->base - base : 0;
	if (cur.failed || !elf_file_offset(&notes->file, address + shift, &site->offset) ||
	    (semaphore && !elf_file_offset(&notes->file, semaphore + shift, &site->semaphore)))
		return false;
	snprintf(site->name, sizeof(site->name), "usdt:%s:%s", provider, name);
	arguments_parse(notes, arguments, address + shift, site);
	return true;
}

struct tracer_error *usdt_sites_read(int fd, usdt_sites *sites)
{
	scoped(notes_deinit) struct notes notes = { 0 };
	tracer_error_destroy(elf_file_open(fd, &notes.file));
	if (!notes.file.elf || notes.file.is_32bit || notes.file.arch != arch_native())
		return NULL;
	GElf_Shdr header;
	if (elf_file_section(&notes.file, ".stapsdt.base", &header))
		notes.base = header.sh_addr;
	Elf_Scn *section = elf_file_section(&notes.file, ".note.stapsdt", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Nhdr note;
	size_t at = 0, owner, body;
	while (data && (at = gelf_getnote(data, at, &note, &owner, &body))) {
		const unsigned char *bytes = data->d_buf;
		struct usdt_site site = { 0 };
		if (note.n_type == NOTE_TYPE && note.n_namesz == sizeof(NOTE_OWNER) &&
		    !memcmp(bytes + owner, NOTE_OWNER, sizeof(NOTE_OWNER)) &&
		    note_parse(&notes, (struct bytes){ bytes + body, note.n_descsz }, &site) &&
		    !vec_push(sites, site))
			return tracer_error_nomem();
	}
	return NULL;
}

/* Gives its end, or NULL. */
static const char *argument_number_parse(const char *text, unsigned *ret)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);
	*ret = (unsigned)number;
	return end > text && number < USDT_ARGUMENT_LIMIT ? end : NULL;
}

struct tracer_error *usdt_pattern_parse(const char *text, struct usdt_pattern *ret)
{
	*ret = (struct usdt_pattern){ 0 };
	size_t size = strcspn(text, "/");
	bytes_to_string((struct bytes){ (const void *)text, size }, ret->glob, sizeof(ret->glob));
	bool has_name = strchr(ret->glob, ':') != strrchr(ret->glob, ':');
	const char *rest = has_name && size < sizeof(ret->glob) ? text + size : NULL;
	while (rest && !strncmp(rest, "/str", 4) && ret->string_count < USDT_STRING_LIMIT) {
		unsigned pointer, length = 0;
		rest = argument_number_parse(rest + 4, &pointer);
		bool has_length = rest && *rest == ':';
		if (has_length)
			rest = argument_number_parse(rest + 1, &length);
		ret->strings[ret->string_count++] = (uint8_t)((length + has_length) << 4 | pointer);
	}
	if (rest && !*rest)
		return NULL;
	return tracer_error_create(
		-EINVAL,
		"'%.80s': expected usdt:PROVIDER:NAME, then up to %d of /strN for a string in "
		"argument N, or /strN:M if M has its length",
		text, USDT_STRING_LIMIT);
}
