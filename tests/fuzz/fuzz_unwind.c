/*
 * The unwinder. The input is a byte of flags, the registers, two pieces of stack (an address and
 * bytes), and the replies that hold the blocks of rules. A file's code is mapped at FILE_CODE, and
 * generated code after it.
 */
#include <sys/mman.h>

#include "arch/x86_64/parts.h"
#include "fuzz.h"
#include "unwind/unwinder.h"

#define FILE_CODE 0x10000
#define CODE_SIZE 0x1000

static const struct process *process_create(struct model *model)
{
	static const char *const paths[] = { "/subject", "//anon" };
	static uint64_t inode; /* A new one each time, since an inspector remembers a bad file. */
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct tracer_event event = { .kind = EVENT_mapping, .pid = 1, .tid = 1 };
		event.mapping = (struct event_mapping){ .start = FILE_CODE + i * CODE_SIZE,
							.size = CODE_SIZE,
							.prot = PROT_EXEC,
							.inode = ++inode,
							.path = field_span(0, strlen(paths[i])) };
		event.heap = (const unsigned char *)paths[i];
		fuzz_must(model_apply(model, &event));
	}
	return model_process(model, 1);
}

/* One for all inputs: making it would take ten times as long as a walk. */
static struct unwinder *unwinder_emptied(void)
{
	static struct inspector *inspector;
	static struct code_map *code;
	static struct unwinder *unwinder;
	if (!unwinder) {
		fuzz_must(inspector_create(&(struct inspector_options){ 0 }, &inspector));
		fuzz_must(code_map_create(inspector, &code));
		fuzz_must(unwinder_create(code, &unwinder));
	}
	code_map_trim(code);
	return unwinder;
}

static void walk_check(const struct stack_snapshot *snapshot)
{
	scoped(model_deinit) struct model model = { 0 };
	size_t count;
	const struct unwound_frame *frames =
		unwinder_walk(unwinder_emptied(), process_create(&model), snapshot, &count);
	fuzz_require(count >= 1 && count <= STACK_DEPTH_LIMIT);
	for (size_t i = 0; i + 1 < count; i++)
		fuzz_require(!(frames[i].key.flags & FRAME_TRUNCATED));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = { .data = data, .size = size };
	unsigned flags = cursor_u8(&input);
	struct stack_piece pieces[2];
	struct stack_snapshot snapshot = { .abi = flags & 1 ? &abi_i386 : &abi_x86_64,
					   .follows_breakpoint = flags & 8,
					   .at_breakpoint = flags & 128,
					   .ip_is_return = flags & 2,
					   .pieces = pieces,
					   .piece_count = ARRAY_SIZE(pieces),
					   .end_reason =
						   flags & 4 ? CUT_STACK_LIMIT : CUT_UNKNOWN };
	cursor_read(&input, (DWARF_IP + 1) * sizeof(uint64_t), snapshot.registers);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		pieces[i].address = cursor_u64(&input);
		pieces[i].bytes = fuzz_copy(fuzz_take(&input));
	}
	fuzz_set_replies(cursor_take(&input, cursor_left(&input)));

	walk_check(&snapshot);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
		free((void *)pieces[i].bytes.data);
	return 0;
}
