/*
 * First all of the trace's PT and sideband is gathered, since a CPU's bytes can be drained any time
 * after they ran. Then jobs are decoded in parallel, and their runs merged by time.
 */
#include "insn/pt/engine.h"

#include <sys/mman.h>

#include "base/map_owned.h"
#include "base/temporary.h"
#include "insn/pt/pool.h"

struct open_job {
	const struct pt_job *job;
	struct pt_output output;
	size_t next_run;
};

/* Of a thread's last run. */
struct last_seen {
	uint32_t stream, gaps;
	enum insn_start elsewhere;
	uint64_t resume_ip;
};

struct engine {
	struct insn_stream *stream;
	struct tracer_reader *reader;
	struct pt_sideband sideband;
	struct pt_jobs jobs;
	struct pt_code_file code;
	bool started, counts;
	struct pt_pool *pool;
	size_t next_job;
	VEC(struct open_job) open; /* In the order of the jobs. */
	VEC(uint32_t) gaps;	   /* So far, by stream. */
	struct map last_seen;	   /* By task index. */
};

static const char *const trouble_texts[PT_TROUBLE_COUNT] = {
	[PT_NO_CODE] =
		"PT led into code that the trace does not hold, such as the kernel's or a JIT's",
	[PT_MISMATCH] = "PT did not fit the stored code",
	[PT_BAD_PACKET] = "PT had a packet that libipt does not know",
	[PT_OVERFLOW] = "the CPU's PT buffer overflowed",
};

static void destroy(void *state)
{
	struct engine *engine = state;
	pt_pool_destroy(engine->pool);
	vec_for_each(&engine->open, open)
		pt_output_deinit(&open->output);
	vec_deinit(&engine->open);
	vec_deinit(&engine->gaps);
	map_free_all(&engine->last_seen);
	if (engine->code.mapped)
		munmap((void *)engine->code.mapped, engine->jobs.spool_size);
	close_if_open(&engine->jobs.spool_fd);
	pt_jobs_deinit(&engine->jobs);
	pt_sideband_deinit(&engine->sideband);
	free(engine);
}

static struct tracer_error *create(struct insn_stream *stream, struct tracer_reader *reader,
				   void **ret)
{
	struct engine *engine = *ret = calloc(1, sizeof(*engine));
	if (!engine)
		return tracer_error_nomem();
	engine->stream = stream;
	engine->reader = reader;
	engine->jobs.spool_fd = -1;
	return NULL;
}

static struct tracer_error *take_event(void *state, const struct tracer_event *event)
{
	struct engine *engine = state;
	TRY(pt_sideband_add(&engine->sideband, event));
	if (event->kind != EVENT_pt_data && event->kind != EVENT_pt_sample)
		return NULL;
	if (engine->jobs.spool_fd < 0)
		TRY(temporary_open(&engine->jobs.spool_fd));
	return pt_jobs_add(&engine->jobs, &engine->sideband, event);
}

/* An object whose attachment is absent or damaged has no code, which decoding then reports. */
static struct tracer_error *unless_damage(struct tracer_error *err)
{
	if (err && tracer_error_errno(err) == ENOMEM)
		return err;
	tracer_error_destroy(err);
	return NULL;
}

static struct tracer_error *load_code(struct engine *engine)
{
	struct pt_jobs *jobs = &engine->jobs;
	size_t count = engine->sideband.objects.count;
	struct pt_object **objects = engine->sideband.objects.items;
	scoped_free uint64_t *offsets = calloc(count + 1, sizeof(*offsets));
	scoped(buf_deinit) struct buf attachment = { 0 };
	if (!offsets)
		return tracer_error_nomem();
	for (size_t i = 0; i < count; i++) {
		offsets[i] = jobs->spool_size;
		attachment.size = 0;
		if (objects[i]->key)
			TRY(unless_damage(
				reader_attachment(engine->reader, objects[i]->key, &attachment)));
		TRY(pt_jobs_spool(jobs, buf_bytes(&attachment)));
	}
	offsets[count] = jobs->spool_size;
	void *mapped = mmap(NULL, jobs->spool_size, PROT_READ, MAP_SHARED, jobs->spool_fd, 0);
	if (mapped == MAP_FAILED)
		return tracer_error_create(errno, "map a temporary file");
	engine->code.mapped = mapped;
	snprintf(engine->code.path, sizeof(engine->code.path), "/proc/self/fd/%d", jobs->spool_fd);
	for (size_t i = 0; i < count; i++) {
		struct bytes bytes = { engine->code.mapped + offsets[i],
				       offsets[i + 1] - offsets[i] };
		TRY(unless_damage(pt_code_parse(bytes, &objects[i]->code)));
	}
	return NULL;
}

static bool selects_task(void *state, const struct task *task)
{
	const struct engine *engine = state;
	uint32_t cpu = engine->jobs.jobs.items->cpu;
	return insn_stream_selects(engine->stream, task, cpu, 0) &&
	       insn_stream_selects(engine->stream, task, cpu, UINT64_MAX);
}

/*
 * Counting inside the decoding threads knows neither task nor time, so no filter may apply, and it
 * cannot leave out the part of a sample that is another thread's.
 */
static bool can_count(struct engine *engine)
{
	vec_for_each(&engine->jobs.jobs, job)
		if (job->own_since || !reader_selects_cpu(engine->reader, job->cpu))
			return false;
	return insn_stream_need(engine->stream) == INSN_NEED_COUNTS &&
	       pt_sideband_all(&engine->sideband, selects_task, engine);
}

/* A CPU that has long been idle keeps its bytes after a ring has evicted their switches. */
static bool is_orphan(const struct pt_sideband *sideband, const struct pt_job *job)
{
	return sideband->config.flags & PT_SNAPSHOT && !job->tid &&
	       job->end_time <= pt_sideband_first_switch(sideband, job->cpu);
}

static void drop_unwanted_jobs(struct engine *engine)
{
	size_t kept = 0;
	bool orphans = false;
	vec_for_each(&engine->jobs.jobs, job) {
		if (!insn_stream_overlaps(engine->stream, job->time, job->end_time))
			continue;
		if (is_orphan(&engine->sideband, job))
			orphans = true;
		else
			engine->jobs.jobs.items[kept++] = *job;
	}
	engine->jobs.jobs.count = kept;
	if (orphans)
		insn_stream_trouble(engine->stream,
				    "PT was older than the switches that tell its thread", 1);
}

static struct tracer_error *start(struct engine *engine)
{
	struct pt_jobs *jobs = &engine->jobs;
	engine->started = true;
	pt_sideband_finish(&engine->sideband);
	TRY(pt_jobs_finish(jobs, &engine->sideband));
	if (jobs->overlong)
		insn_stream_trouble(engine->stream, "PT had no PSB in 16 MiB", jobs->overlong);
	if (jobs->stream_count && !jobs->jobs.count)
		insn_stream_trouble(engine->stream, "PT had no PSB to start from", 1);
	drop_unwanted_jobs(engine);
	if (!jobs->jobs.count)
		return NULL;
	if (!vec_ensure(&engine->gaps, jobs->stream_count))
		return tracer_error_nomem();
	TRY(load_code(engine));
	engine->counts = can_count(engine);
	struct pt_decoder model = {
		.blocks = { .stream = engine->stream,
			    .sideband = &engine->sideband,
			    .file = &engine->code },
		.spool_fd = jobs->spool_fd,
		.counts = engine->counts,
	};
	return pt_pool_create(&model, jobs->jobs.items, jobs->jobs.count, &engine->pool);
}

static struct tracer_error *open_next_job(struct engine *engine)
{
	if (!vec_reserve(&engine->open, engine->open.count + 1))
		return tracer_error_nomem();
	struct open_job open = { .job = &engine->jobs.jobs.items[engine->next_job++] };
	TRY(pt_pool_take(engine->pool, &open.output));
	for (size_t i = 0; i < PT_TROUBLE_COUNT; i++)
		if (open.output.troubles[i])
			insn_stream_trouble(engine->stream, trouble_texts[i],
					    open.output.troubles[i]);
	if (open.output.runs.count)
		engine->open.items[engine->open.count++] = open;
	else
		pt_pool_recycle(engine->pool, &open.output);
	if (engine->counts && engine->next_job == engine->jobs.jobs.count)
		pt_pool_report(engine->pool);
	return NULL;
}

static struct tracer_error *emit_run(struct engine *engine, const struct open_job *open)
{
	const struct pt_run *decoded = &open->output.runs.items[open->next_run];
	uint32_t stream = open->job->stream, *gaps = engine->gaps.items;
	if (!decoded->step_count) {
		gaps[stream]++;
		return NULL;
	}
	struct insn_run run = {
		.task = &decoded->context->task,
		.time = decoded->time,
		.cpu = open->job->cpu,
		.start = decoded->start,
		.steps = open->output.steps.items + decoded->first_step,
		.step_count = decoded->step_count,
	};
	struct last_seen *seen = map_get_zeroed(&engine->last_seen, run.task->index, sizeof(*seen));
	if (!seen)
		return tracer_error_nomem();
	if (seen->resume_ip && seen->resume_ip != run.steps->block->insns->ip &&
	    run.start == INSN_CONTINUES)
		run.start = seen->elsewhere;
	/* It may have run in a gap of the stream that it was last seen in. */
	if (gaps[seen->stream] != seen->gaps)
		run.start = INSN_AFTER_GAP;
	*seen = (struct last_seen){ stream, gaps[stream], decoded->elsewhere, decoded->resume_ip };
	return insn_stream_emit(engine->stream, &run);
}

static uint64_t next_time(const struct open_job *open)
{
	return open->output.runs.items[open->next_run].time;
}

static void step_past_run(struct engine *engine, struct open_job *open)
{
	if (++open->next_run < open->output.runs.count)
		return;
	pt_pool_recycle(engine->pool, &open->output);
	size_t after = --engine->open.count - (size_t)(open - engine->open.items);
	memmove(open, open + 1, after * sizeof(*open));
}

static struct tracer_error *advance(void *state, uint64_t time)
{
	struct engine *engine = state;
	if (!engine->started)
		TRY(start(engine));
	for (;;) {
		struct open_job *first = NULL;
		vec_for_each(&engine->open, open)
			if (!first || next_time(open) < next_time(first))
				first = open;
		const struct pt_job *job = engine->next_job < engine->jobs.jobs.count
						   ? &engine->jobs.jobs.items[engine->next_job]
						   : NULL;
		if (job && job->time <= time && (!first || job->time < next_time(first))) {
			TRY(open_next_job(engine));
		} else if (first && next_time(first) <= time) {
			TRY(emit_run(engine, first));
			step_past_run(engine, first);
		} else {
			return NULL;
		}
	}
}

static bool has_pt(const struct tracer_reader *reader)
{
	return source_was_recorded(reader, "pt");
}

struct tracer_error *pt_trace_flags(struct tracer_reader *reader, uint64_t *ret)
{
	*ret = 0;
	if (!has_pt(reader) || reader_is_stream(reader))
		return NULL;
	const struct tracer_event *event;
	reader_want(reader, KIND_BIT(EVENT_pt_config));
	TRY(reader_next_unfiltered(reader, &event));
	*ret = event ? event->pt_config.flags : 0;
	return reader_rewind(reader);
}

const struct insn_engine pt_engine = {
	.kinds = PT_ENGINE_KINDS,
	.expected = has_pt,
	.create = create,
	.destroy = destroy,
	.event = take_event,
	.advance = advance,
};
