#include "runtimes/chain/chain.h"

#include "base/util.h"
#include "format/marks.h"

_Static_assert(sizeof(((struct chain_program *)0)->instructions) <= RUNTIME_PLAN_SIZE,
	       "a program must fit in a plan");

enum runtime_attach chain_start(struct runtime_process *process, struct chain *chain,
				const char *name)
{
	if (!chain_finish(&chain->program)) {
		runtime_warn(process, "%s has a layout that is not known: only native frames",
			     runtime_path(process));
		return RUNTIME_REFUSED;
	}
	const char *file = basename(runtime_path(process));
	file += strncmp(file, "lib", 3) ? 0 : 3;
	/* Without its loop, nothing would tell the interpreter's frames from the program's. */
	chain->embedded = chain->loop.size && strncmp(file, name, strlen(name)) != 0;
	runtime_set_plan(process, chain->program.instructions,
			 chain->program.count * sizeof(struct chain_instruction));
	return RUNTIME_ATTACHED;
}

void chain_detach(struct runtime_process *process, void *state)
{
	struct chain *chain = state;
	chain_codes_deinit(&chain->codes);
	map_deinit(&chain->memo);
	vec_deinit(&chain->rows);
	vec_deinit(&chain->frames);
	vec_deinit(&chain->groups);
}

void chain_forget(struct runtime_process *process, void *state)
{
	chain_codes_forget_functions(&((struct chain *)state)->codes);
}

void chain_note(struct runtime_process *process, void *state, struct bytes payload)
{
	chain_codes_note(&((struct chain *)state)->codes, payload);
}

void chain_poll(struct runtime_process *process, void *state)
{
	struct chain *chain = state;
	uint64_t round = chain->codes.round;
	chain_codes_expire(&chain->codes, now_ns());
	if (round != chain->codes.round)
		map_deinit(&chain->memo);
}

/* False if the thread's frames cannot be had any more. */
static bool gather_rows(struct runtime_process *process, struct chain *chain,
			const struct runtime_capture *capture)
{
	chain->rows.count = 0;
	if (capture->asleep && !capture->part_count) {
		chain_run(&chain->program, process, capture, &chain->memo, chain_note, chain,
			  &chain->rows);
		return runtime_stack_remains(process, capture->snapshot, UINT64_MAX);
	}
	for (size_t i = 0; i < capture->part_count; i++) {
		size_t count = capture->parts[i].size / sizeof(struct chain_row);
		if (!count || !vec_reserve(&chain->rows, chain->rows.count + count))
			break;
		memcpy(chain->rows.items + chain->rows.count, capture->parts[i].data,
		       count * sizeof(struct chain_row));
		chain->rows.count += count;
	}
	return true;
}

/* What the rows say of the thread, beside its frames. */
struct thread_state {
	bool whole, holds_lock, awaits_lock, collecting, calls_out;
};

/* False if the frame is half built, or its code is gone. */
static bool add_frame(struct runtime_process *process, struct chain *chain,
		      const struct chain_row *row)
{
	const struct chain_code *code =
		chain_codes_get(&chain->codes, process, row->key, row->address);
	if (!code)
		return false;
	uint64_t offset = row->position - code->base;
	if (offset >= code->size && !code->may_lack_position)
		return false;
	struct chain_frame frame = { code->function,
				     offset < code->size ? chain_code_line(code, offset) : 0 };
	return offset < code->first_shown || vec_push(&chain->frames, frame);
}

static bool end_group(struct chain *chain, uint64_t address)
{
	return vec_push(&chain->groups, (struct chain_group){ chain->frames.count, address, 0 });
}

static size_t grouped_frames(const struct chain *chain)
{
	return chain->groups.count ? chain->groups.items[chain->groups.count - 1].end : 0;
}

static struct thread_state read_rows(struct runtime_process *process, struct chain *chain,
				     const struct runtime_capture *capture)
{
	struct thread_state thread = { 0 };
	chain->frames.count = chain->groups.count = 0;
	vec_for_each(&chain->rows, row) {
		/* Another interpreter's chain may follow the end of one. */
		thread.whole &= row->kind != CHAIN_ROW_LOCK && row->kind != CHAIN_ROW_FRAME;
		if (row->kind == CHAIN_ROW_FRAME && !add_frame(process, chain, row))
			break;
		if (row->kind == CHAIN_ROW_ENTRY && !end_group(chain, row->address))
			break;
		if (row->kind == CHAIN_ROW_LOCK)
			thread.awaits_lock |=
				row->last_holder != row->thread &&
				capture->snapshot->registers[capture->snapshot->abi
								     ->syscall_argument] -
						row->lock <
					chain->lock_size;
		thread.holds_lock |= row->kind == CHAIN_ROW_HOLDS_LOCK;
		thread.collecting |= row->kind == CHAIN_ROW_COLLECTING;
		thread.calls_out |= row->kind == CHAIN_ROW_CALLS_OUT;
		thread.whole |= row->kind == CHAIN_ROW_END;
	}
	if (grouped_frames(chain) < chain->frames.count && !end_group(chain, 0))
		thread.whole = false;
	return thread;
}

static void add_mark(struct runtime_process *process, struct runtime_stack *stack, const char *name,
		     uint32_t flags)
{
	runtime_stack_add(stack,
			  runtime_function(process, bytes_of_string(name), bytes_of_string("")), 0,
			  flags);
}

static void add_marks(struct runtime_process *process, const struct thread_state *thread,
		      struct runtime_stack *stack)
{
	if (thread->awaits_lock)
		add_mark(process, stack, MARK_GIL_WAIT, 0);
	else if (thread->collecting)
		add_mark(process, stack, MARK_COLLECTOR, 0);
	if (thread->holds_lock)
		add_mark(process, stack, MARK_GIL_HELD, FRAME_INTERNAL);
}

static bool is_hidden(const struct chain *chain, const struct native_frame *frame)
{
	return chain->embedded ? chain_loop_runs(&chain->loop, frame) : frame->in_runtime;
}

/* Whether the innermost call of the loop has gone on in generated code. */
static bool runs_generated_code(const struct chain *chain, const struct native_frame *frames,
				size_t count)
{
	for (size_t i = 0; i < count && !chain_loop_runs(&chain->loop, &frames[i]); i++)
		if (frames[i].ip && !frames[i].in_file)
			return true;
	return false;
}

bool chain_merge(struct runtime_process *process, void *state,
		 const struct runtime_capture *capture, const struct native_frame *frames,
		 size_t count, struct runtime_stack *stack)
{
	struct chain *chain = state;
	if (chain->only_main_thread && capture->tid != runtime_pid(process))
		return false;
	if (!gather_rows(process, chain, capture) || !chain->rows.count || !count)
		return false;
	struct thread_state thread = read_rows(process, chain, capture);
	if (thread.whole && !chain->frames.count)
		return false;
	if (chain->find_loop && !chain->loop.size)
		chain->find_loop(chain, frames, count);
	if (chain->has_jit && chain->frames.count && !thread.calls_out &&
	    runs_generated_code(chain, frames, count))
		chain->frames.items[0].line = 0;
	chain_interleave(&chain->loop, frames, count, chain->groups.items, chain->groups.count);
	if (frames[0].ip - chain->loop.start < chain->loop.entry_size && chain->groups.count &&
	    !chain->groups.items[0].owner) {
		chain->groups.count = 0;
		thread.whole = false;
	}
	/* The collector may be paused in a finalizer of another thread's. */
	thread.collecting &= !chain_loop_runs(&chain->loop, &frames[0]);
	thread.awaits_lock &= !frames[0].in_runtime;

	size_t group = 0, next = 0;
	bool marked = false;
	for (size_t i = 0; i <= count; i++) {
		if (i < count)
			runtime_stack_keep(stack, i,
					   is_hidden(chain, &frames[i]) ? FRAME_INTERNAL : 0);
		bool owns = group < chain->groups.count && chain->groups.items[group].owner <= i;
		/* Outside the runtime's innermost frames, and inside whatever called those. */
		if (!marked && i < count &&
		    (owns ||
		     (frames[i].in_runtime && (i + 1 == count || !frames[i + 1].in_runtime)))) {
			add_marks(process, &thread, stack);
			marked = true;
		}
		for (; group < chain->groups.count && chain->groups.items[group].owner <= i;
		     group++)
			for (; next < chain->groups.items[group].end; next++)
				runtime_stack_add(stack, chain->frames.items[next].function,
						  chain->frames.items[next].line, 0);
		if (!thread.whole && group == chain->groups.count && (marked || i == count)) {
			runtime_stack_cut(stack, CUT_RUNTIME);
			break;
		}
	}
	return true;
}
