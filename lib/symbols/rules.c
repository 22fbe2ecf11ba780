#include "symbols/rules.h"

#include <dwarf.h>

#include "base/util.h"
#include "symbols/symtab.h"

#define OPERATION_LIMIT 64
/* Of CPU time. libdw runs a function's whole program for each row, and a walk waits for the block.
 */
#define BLOCK_TIME_LIMIT (200 * MSEC)
/* ld.so's entry has no table. It runs this far before it jumps to the program's. */
#define ENTRY_CODE_SIZE 96

static void put_byte(struct buf *out, unsigned value)
{
	buf_put(out, &(unsigned char){ (unsigned char)value }, 1);
}

static void put_expression(struct buf *out, const Dwarf_Op *ops, size_t count, bool in_memory)
{
	scoped(buf_deinit) struct buf code = { 0 };
	for (size_t i = 0; i < count && count <= OPERATION_LIMIT; i++) {
		put_byte(&code, ops[i].atom);
		buf_put_varint(&code, ops[i].number);
		buf_put_varint(&code, ops[i].number2);
	}
	put_byte(out, in_memory ? VALUE_AT_EXPRESSION : VALUE_EXPRESSION);
	buf_put_sized(out, buf_bytes(&code));
	out->failed |= code.failed;
}

static void put_register(struct buf *out, uint64_t number, uint64_t addend)
{
	put_byte(out, VALUE_REGISTER);
	put_byte(out, (unsigned)MIN(number, REGISTER_LIMIT));
	buf_put_varint(out, zigzag_encode(addend));
}

static void put_saved_at(struct buf *out, unsigned number, uint64_t from_cfa)
{
	put_byte(out, number);
	put_byte(out, VALUE_AT_CFA);
	buf_put_varint(out, zigzag_encode(from_cfa));
}

static void put_saved_register(struct buf *out, unsigned number, const Dwarf_Op *ops, size_t count)
{
	bool from_cfa = ops[0].atom == DW_OP_call_frame_cfa;
	bool computed = ops[count - 1].atom == DW_OP_stack_value;
	/* The stack pointer's default, which the unwinder knows. */
	if (from_cfa && computed && count == 2)
		return;
	if (from_cfa && (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
		put_saved_at(out, number, count == 2 ? ops[1].number : 0);
		return;
	}
	put_byte(out, number);
	if (count == 1 && ops[0].atom == DW_OP_regx)
		put_register(out, ops[0].number, 0);
	else
		put_expression(out, ops, count - computed, !computed);
}

static void rule_compile(Dwarf_Frame *frame, struct buf *out)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	bool signal;
	int pc = dwarf_frame_info(frame, NULL, NULL, &signal);
	if (pc < 0 || pc >= REGISTER_LIMIT || dwarf_frame_register(frame, pc, room, &ops, &count))
		return;
	/* Without operations it is undefined; or, with none at all, still in the link register. */
	if (!count && ops) {
		put_byte(out, RULE_OUTERMOST);
		return;
	}
	if (dwarf_frame_cfa(frame, &ops, &count) || !count)
		return;
	put_byte(out, signal ? RULE_SIGNAL : RULE_CALL);
	if (count == 1 && ops[0].atom == DW_OP_bregx)
		put_register(out, ops[0].number, ops[0].number2);
	else
		put_expression(out, ops, count, false);
	/* An undefined register keeps its value: libdw says "undefined" of one that is never saved.
	 */
	for (int number = 0; number <= pc; number++)
		if (!dwarf_frame_register(frame, number, room, &ops, &count) && count)
			put_saved_register(out, (unsigned)number, ops, count);
}

/* Returns for how many bytes the rule holds, or 0 if the table has none for the address. */
static uint64_t table_rule(Dwarf_CFI *table, uint64_t address, struct buf *rule)
{
	scoped_free Dwarf_Frame *frame = NULL;
	Dwarf_Addr end;
	if (!table || dwarf_cfi_addrframe(table, address, &frame) ||
	    dwarf_frame_info(frame, NULL, &end, NULL) < 0 || end <= address)
		return 0;
	rule_compile(frame, rule);
	return end - address;
}

/* A thread's own stack has no callers in these. The goroutine's has some in other switches. */
static bool go_starts_stack(const struct go_function *function)
{
	static const char *const names[] = { "runtime.mcall", "runtime.clone" };
	for (size_t i = 0; function->flags & GO_SWITCHES_STACK && i < ARRAY_SIZE(names); i++)
		if (!strcmp(function->name, names[i]))
			return true;
	return function->flags & GO_OUTERMOST && strcmp(function->name, "runtime.sigtramp") != 0;
}

/* Before Go's .debug_frame, which knows neither the frame pointer nor where stacks are switched. */
static uint64_t go_rule(const struct arch *arch, const struct go_table *table, uint64_t address,
			struct buf *rule)
{
	struct go_function function;
	uint32_t size;
	uint64_t until;
	if (!go_table_find(table, address, &function))
		return 0;
	bool outermost = go_starts_stack(&function);
	if (outermost)
		put_byte(rule, RULE_OUTERMOST);
	if (outermost || function.flags & GO_SWITCHES_STACK ||
	    !go_frame_size(table, &function, address, &size, &until))
		return function.end - address;
	struct go_frame frame = arch->go_frame(function.name, size);
	put_byte(rule, frame.interrupted_link ? RULE_SIGNAL : RULE_CALL);
	put_register(rule, arch->abi->sp, (uint64_t)frame.cfa);
	if (frame.caller_fp)
		put_saved_at(rule, arch->abi->fp, (uint64_t)frame.caller_fp);
	unsigned returns_by = frame.interrupted_link ? arch->abi->ip : arch->abi->link;
	if (frame.link) {
		put_saved_at(rule, returns_by, (uint64_t)frame.link);
	} else if (frame.interrupted_link) {
		put_byte(rule, returns_by);
		put_register(rule, arch->abi->link, 0);
	}
	if (frame.interrupted_link)
		put_saved_at(rule, arch->abi->link, (uint64_t)frame.interrupted_link);
	return MIN(until, function.end) - address;
}

struct block {
	const struct elf_file *file;
	const struct rule_tables *tables;
	bool is_stub[RULE_BLOCK_SIZE];
	uint64_t offset;
};

static void block_mark_stubs(struct block *block)
{
	GElf_Shdr header;
	const char *name;
	for (Elf_Scn *at = NULL; (at = elf_file_next_section(block->file, at, &header, &name));)
		for (size_t i = 0, n = section_is_plt(name) ? RULE_BLOCK_SIZE : 0; i < n; i++)
			block->is_stub[i] |= block->offset + i - header.sh_offset < header.sh_size;
}

static uint64_t block_rule(const struct block *block, size_t position, struct buf *rule)
{
	uint64_t address;
	if (!elf_file_address(block->file, block->offset + position, &address))
		return 1;
	/* Some linkers describe their stubs and some do not; one rule serves them all. */
	if (block->is_stub[position]) {
		put_byte(rule, RULE_STUB);
		return 1;
	}
	uint64_t size = table_rule(block->tables->eh_frame, address, rule)
				?: go_rule(block->file->arch, block->tables->go, address, rule) ?: table_rule(block->tables->debug_frame, address, rule);
	if (!size && address - block->file->entry < ENTRY_CODE_SIZE)
		put_byte(rule, RULE_OUTERMOST);
	return size ?: 1;
}

static void put_code(const struct elf_file *file, uint64_t offset, struct buf *out)
{
	unsigned char code[RULE_BLOCK_SIZE + 2 * CODE_MARGIN] = { 0 };
	size_t missing = offset ? 0 : CODE_MARGIN;
	struct bytes found =
		elf_file_bytes(file, offset + missing - CODE_MARGIN, sizeof(code) - missing);
	memcpy(code + missing, found.data, found.size);
	buf_put_sized(out, (struct bytes){ code, sizeof(code) });
}

static void put_row(struct buf *out, uint64_t size, const struct buf *rule)
{
	buf_put_varint(out, size);
	buf_put_sized(out, buf_bytes(rule));
	out->failed |= rule->failed;
}

void rule_tables_index(const struct rule_tables *tables)
{
	scoped(buf_deinit) struct buf rule = { 0 };
	table_rule(tables->eh_frame, UINT64_MAX - 1, &rule);
	table_rule(tables->debug_frame, UINT64_MAX - 1, &rule);
}

bool rules_compile(const struct elf_file *file, const struct rule_tables *tables, uint64_t offset,
		   struct buf *out)
{
	struct block block = { .file = file, .tables = tables, .offset = offset };
	block_mark_stubs(&block);
	put_code(file, offset, out);
	scoped(buf_deinit) struct buf rule = { 0 }, pending = { 0 };
	size_t pending_start = 0, position = 0;
	uint64_t began = now_ns(), cpu_began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	while (position < RULE_BLOCK_SIZE) {
		/* The second clock takes a system call to read. */
		if (now_ns() - began > BLOCK_TIME_LIMIT &&
		    clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_began > BLOCK_TIME_LIMIT)
			return false;
		rule.size = 0;
		uint64_t size = block_rule(&block, position, &rule);
		if (!bytes_equal(buf_bytes(&rule), buf_bytes(&pending))) {
			put_row(out, position - pending_start, &pending);
			pending_start = position;
			pending.size = 0;
			buf_put(&pending, rule.data, rule.size);
		}
		position += MIN(size, RULE_BLOCK_SIZE - position);
	}
	put_row(out, position - pending_start, &pending);
	return true;
}
