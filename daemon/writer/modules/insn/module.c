#include <inttypes.h>
#include <malloc.h>

#include "writer/modules/insn/hello.h"
#include "writer/modules/insn/insn.h"

#define REASON_LIMIT 200

static void on_done(struct writer *writer, void *arg, const struct record *record)
{
	struct insn_state *state = arg;
	int size = (int)MIN(record->size - sizeof(*record), REASON_LIMIT);
	if (size)
		writer_warn(writer, "in stepping process %u, %.*s", record->pid, size,
			    (const char *)(record + 1));
	if (state->steppers_left && !--state->steppers_left)
		writer_request_stop(writer, "the stepping ended");
}

static struct tracer_error *insn_init(struct writer *writer, void *arg, bool *active)
{
	struct insn_state *state = arg;
	const struct recording *recording = writer_recording(writer);
	if (!recording_wants(recording, "insn"))
		return NULL;
	int fd = message_fd(&recording->request, INSN_RING_NAME, 0);
	if (fd < 0)
		return tracer_error_create(-EINVAL, "-e insn needs `tracectl record` to run it");
	TRY(user_ring_reader_init(&state->ring, fd));
	*active = true;
	state->writer = writer;
	state->epoch = 1;
	state->hosting = recording_flag(recording, "insn_hosted");
	state->steppers_left = recording_number(recording, "insn_steppers");
	state->insns_left = recording_number(recording, "max_insns") ?: UINT64_MAX;
	writer_set_info(writer, "insn_engine", state->hosting ? "valgrind" : "ptrace");
	/* Runs pass through buffers of a megabyte, which must not be faulted in anew each time. */
	mallopt(M_MMAP_THRESHOLD, (int)(32 * MIB));
	mallopt(M_TRIM_THRESHOLD, (int)(128 * MIB));
	writer_handle(writer, RAW_INSN_RUN, insn_on_run, state);
	writer_handle(writer, RAW_INSN_EVENT, insn_on_event, state);
	writer_handle(writer, RAW_INSN_FLUSHED, insn_on_flushed, state);
	writer_handle(writer, RAW_INSN_DONE, on_done, state);
	writer_screen(writer, INSN_SCREENED_KINDS, insn_screen, state);
	return NULL;
}

static bool record_take(void *arg, uint32_t shard, struct record *record)
{
	struct insn_state *state = arg;
	/* A time in the future would keep the record waiting, and ever more behind it. */
	record->time = MIN(record->time, now_ns());
	if (record->kind >= RAW_INSN_RUN && record->kind <= RAW_INSN_DONE)
		writer_push(state->writer, record);
	else
		insn_count_malformed(state);
	return true;
}

static void insn_poll(struct writer *writer, void *arg)
{
	struct insn_state *state = arg;
	uint64_t lost = user_ring_read(&state->ring, record_take, state);
	if (lost)
		writer_lost(writer, "insn_run", "a program overwrote the ring of instructions",
			    lost);
}

static void insn_checkpoint(struct writer *writer, void *arg, uint64_t time)
{
	struct insn_state *state = arg;
	state->epoch++;
	state->next_block_id = 0;
}

static void insn_finish(struct writer *writer, void *arg, uint64_t time)
{
	const struct insn_state *state = arg;
	const char *within = recording_string(writer_recording(writer), "within");
	uint64_t every = recording_number(writer_recording(writer), "every");
	if (every > 1)
		writer_warn(writer,
			    "with --every, the trace has one access in %" PRIu64
			    ", and only the instructions that made those",
			    every);
	if (within && !state->instructions)
		writer_warn(writer,
			    "nothing ran --within %s: it was not called, has no symbol, or was "
			    "inlined",
			    within);
}

static void insn_deinit(struct writer *writer, void *arg)
{
	struct insn_state *state = arg;
	user_ring_reader_deinit(&state->ring);
	map_for_each(&state->processes, entry)
		insn_process_destroy(entry->pointer);
	map_deinit(&state->processes);
	map_deinit(&state->ids);
	vec_for_each(&state->files, file)
		object_put(*file);
	vec_deinit(&state->files);
	intern_deinit(&state->paths);
	vec_for_each(&state->tables, table)
		object_put(table->object);
	vec_deinit(&state->tables);
	map_deinit(&state->table_indices);
	buf_deinit(&state->heap);
}

static const struct module_ops insn_module = {
	.name = "insn",
	.state_size = sizeof(struct insn_state),
	.init = insn_init,
	.poll = insn_poll,
	.checkpoint = insn_checkpoint,
	.finish = insn_finish,
	.deinit = insn_deinit,
};
REGISTER(modules, insn_module);

void insn_hello(struct writer *writer, const struct record *record, uint64_t claimed)
{
	struct insn_state *state = writer_module(writer, &insn_module);
	bool marked = (uint32_t)claimed >> INSN_PID_BITS;
	struct map_entry *entry = state && marked ? map_insert(&state->ids, claimed) : NULL;
	if (entry)
		entry->value = (uint64_t)record->pid << 32 | record->tid;
}
