/*
 * The function that used most of a busy program's CPU time. A program is all the processes of one
 * name. It is busy if it wanted a CPU for half of the range; if not, its long bursts still count.
 */
#include <fnmatch.h>

#include "analysis/code.h"
#include "analysis/cpu/samples.h"
#include "analysis/findings/costs.h"
#include "analysis/latency/stack_weights.h"
#include "text/safe.h"
#include "text/units.h"

/* CPU time between two waits. */
#define BURST_NS (50 * MSEC)
/* A function is the answer with this much of the time in itself, or else with its callees. */
#define SELF_PERCENT 30
#define CUMULATIVE_PERCENT 40
#define FUNCTIONS_NAMED 3

struct usage_by_pace {
	struct cost all, bursts;
	uint64_t wanted_ns; /* Running or runnable. */
};

struct cpu_thread {
	bool is_thinned; /* Its sleeps have no events, so its samples make no burst. */
	struct usage_by_pace usage;
	struct cost stretch; /* Since its last wait. */
	char program[COMM_SIZE];
};

struct cpu {
	struct intern names;
	VEC(struct usage_by_pace) programs; /* By id - 1. */
};

static void usage_deinit(struct usage_by_pace *usage)
{
	cost_deinit(&usage->all);
	cost_deinit(&usage->bursts);
}

static void cpu_thread_deinit(void *state)
{
	struct cpu_thread *thread = state;
	usage_deinit(&thread->usage);
	cost_deinit(&thread->stretch);
}

static void cpu_deinit(void *state)
{
	struct cpu *cpu = state;
	vec_for_each(&cpu->programs, program)
		usage_deinit(program);
	vec_deinit(&cpu->programs);
	intern_deinit(&cpu->names);
}

static struct tracer_error *stretch_end(const struct diagnosis *diagnosis,
					struct cpu_thread *thread)
{
	if (!thread->stretch.count)
		return NULL;
	/* Without switches, nothing shows where a stretch ends. */
	if (thread->stretch.total_ns >= BURST_NS && (diagnosis->kinds & MODEL_STATE_KINDS)) {
		thread->stretch.longest_ns = thread->stretch.total_ns;
		TRY(cost_merge(&thread->usage.bursts, &thread->stretch));
	}
	TRY(cost_merge(&thread->usage.all, &thread->stretch));
	cost_deinit(&thread->stretch);
	return NULL;
}

static struct tracer_error *cpu_event(struct diagnosis *diagnosis, void *state, void *own,
				      const struct tracer_event *event)
{
	struct cpu_thread *thread = own;
	if (!thread)
		return NULL;
	if (event->kind == EVENT_thinned_switches) {
		thread->is_thinned = true;
		return NULL;
	}
	if (event->kind == EVENT_switch_out)
		return event->switch_out.state == TASK_BLOCKED ? stretch_end(diagnosis, thread)
							       : NULL;
	if (!sample_event_is_clock(reader_string(diagnosis->reader, (uint32_t)event->sample.event)))
		return NULL;
	const struct task *leader = model_task(reader_model(diagnosis->reader), event->pid);
	strncpy(thread->program, task_program(leader ?: event->task), COMM_SIZE - 1);
	TRY(cost_add(&thread->stretch, event->task, event->time, event->time, event->sample.period,
		     (uint32_t)event->sample.stack));
	thread->is_thinned &= event->task->state == TASK_UNKNOWN;
	return thread->is_thinned ? stretch_end(diagnosis, thread) : NULL;
}

static struct tracer_error *cpu_thread_end(struct diagnosis *diagnosis, void *state, void *own,
					   const struct task *task)
{
	struct cpu *cpu = state;
	struct cpu_thread *thread = own;
	TRY(stretch_end(diagnosis, thread));
	if (!thread->usage.all.count)
		return NULL;
	uint32_t id = intern_add(&cpu->names, thread->program, strlen(thread->program));
	if (!id || !vec_ensure(&cpu->programs, id))
		return tracer_error_nomem();
	struct usage_by_pace *program = &cpu->programs.items[id - 1];
	struct time_split times = diagnosis_times(diagnosis, task);
	program->wanted_ns += times.running_ns + times.runnable_ns;
	TRY(cost_merge(&program->all, &thread->usage.all));
	return cost_merge(&program->bursts, &thread->usage.bursts);
}

static struct code stack_find(const struct tracer_reader *reader, uint32_t stack, uint64_t function)
{
	code_for_each(reader, stack, code)
		if (code_identity(code) == function)
			return code;
	return (struct code){ 0 };
}

/* Time by function: that in it or in libraries below it, and that with all of its callees. */
struct function_times {
	struct map self, cumulative;
	struct map
		scripted; /* Of a script's function: that in it or in any native code below it. */
	struct map counted_in; /* The last stack in which it was, so that recursion counts once. */
};

static void function_times_deinit(struct function_times *times)
{
	map_deinit(&times->self);
	map_deinit(&times->cumulative);
	map_deinit(&times->scripted);
	map_deinit(&times->counted_in);
}

static bool time_add(struct map *times, struct code code, uint64_t ns)
{
	struct map_entry *entry = map_insert(times, code_identity(code));
	if (entry)
		entry->value += ns;
	return entry;
}

static bool functions_weigh(const struct tracer_reader *reader, const struct map *stacks,
			    struct function_times *times)
{
	map_for_each(stacks, entry) {
		struct code script = code_script(reader, code_first(reader, (uint32_t)entry->key));
		if (!time_add(&times->self, code_telling(reader, (uint32_t)entry->key),
			      entry->value) ||
		    (script.stack && !time_add(&times->scripted, script, entry->value)))
			return false;
		code_for_each(reader, (uint32_t)entry->key, code) {
			struct map_entry *last =
				map_insert(&times->counted_in, code_identity(code));
			if (!last || (last->value != entry->key &&
				      !time_add(&times->cumulative, code, entry->value)))
				return false;
			last->value = entry->key;
		}
	}
	return true;
}

static uint64_t function_choose(const struct diagnosis *diagnosis, const struct cost *cost,
				const struct function_times *times)
{
	struct map_entry top = { 0 };
	map_for_each(&times->self, entry)
		if (!top.used || entry->value > top.value)
			top = *entry;
	/* One call of a script's may be spread over many of a native library's functions. */
	uint64_t native_ns = top.value;
	map_for_each(&times->scripted, entry)
		if (entry->value >= 2 * native_ns && entry->value > top.value)
			top = *entry;
	if (percent_of(top.value, cost->total_ns) >= SELF_PERCENT)
		return top.key;
	code_for_each(diagnosis->reader, cost_stack(diagnosis, cost), code)
		if (code_origin(diagnosis->reader, code) == CODE_PROGRAM &&
		    percent_of(map_find(&times->cumulative, code_identity(code))->value,
			       cost->total_ns) >= CUMULATIVE_PERCENT)
			return code_identity(code);
	return top.key;
}

/* What Java links many a call through, asyncio's event loop, and a function without a name. */
static bool is_glue(const struct tracer_reader *reader, struct code code)
{
	static const char glue[] =
		"@(java.lang.invoke.*|?anonymous?|*/asyncio/@(runners|base_events|events).py)";
	return !fnmatch(glue, code_function(reader, code), FNM_EXTMATCH) ||
	       !fnmatch(glue, reader_string(reader, code.frame->object), FNM_EXTMATCH);
}

/* The function of the language's own library that it calls, if that has over half of its time. */
static const char *callee_describe(struct diagnosis *diagnosis, const struct map *stacks,
				   uint64_t function, uint64_t total_ns)
{
	const struct tracer_reader *reader = diagnosis->reader;
	scoped(map_deinit) struct map times = { 0 };
	map_for_each(stacks, entry) {
		struct code callee = { 0 };
		code_for_each(reader, (uint32_t)entry->key, code) {
			if (code_identity(code) == function)
				break;
			if (!is_glue(reader, code))
				callee = code;
		}
		enum code_origin origin = callee.stack ? code_origin(reader, callee) : CODE_MISSING;
		if ((origin != CODE_RUNTIME && origin != CODE_LIBRARY) || !code_is_named(callee) ||
		    !time_add(&times, callee, entry->value) ||
		    map_find(&times, code_identity(callee))->value <= total_ns / 2)
			continue;
		scoped(buf_deinit) struct buf name = { 0 };
		code_put(&name, reader, callee);
		return diagnosis_printf(diagnosis, ", mostly in %s", text_string(&name));
	}
	return "";
}

static struct tracer_error *usage_report(struct diagnosis *diagnosis, const struct cost *cost,
					 const char *program, bool in_bursts)
{
	const struct tracer_reader *reader = diagnosis->reader;
	scoped(function_times_deinit) struct function_times times = { 0 };
	if (!functions_weigh(reader, &cost->stacks, &times))
		return tracer_error_nomem();
	if (!times.self.count)
		return NULL;
	uint64_t function = function_choose(diagnosis, cost, &times);

	scoped(cost_deinit) struct cost within = { 0 };
	map_for_each(&cost->stacks, entry)
		if (stack_find(reader, (uint32_t)entry->key, function).stack &&
		    !stack_weights_add(&within.stacks, (uint32_t)entry->key, entry->value))
			return tracer_error_nomem();
	scoped(buf_deinit) struct buf code = { 0 };
	code_put_with_callers(&code, reader,
			      stack_find(reader, cost_stack(diagnosis, &within), function),
			      FUNCTIONS_NAMED);

	struct finding finding = finding_of_cost("cpu", "report tree", cost);
	finding.impact_ns = map_find(&times.cumulative, function)->value;
	finding.longest_ns = in_bursts ? MIN(cost->longest_ns, finding.impact_ns) : 0;
	return finding_add(diagnosis, &finding, "%s used %s of CPU, %.0f%% of %s's %s%s",
			   text_string(&code), human_duration(finding.impact_ns).text,
			   percent_of(finding.impact_ns, cost->total_ns), program,
			   in_bursts ? diagnosis_printf(diagnosis, "bursts, which lasted up to %s",
							human_duration(cost->longest_ns).text)
				     : "CPU time",
			   callee_describe(diagnosis, &within.stacks, function, finding.impact_ns));
}

static struct tracer_error *cpu_finish(struct diagnosis *diagnosis, void *state)
{
	struct cpu *cpu = state;
	uint64_t range = diagnosis->to_ns - diagnosis->from_ns;
	for (uint32_t id = 1; id <= cpu->programs.count; id++) {
		const struct usage_by_pace *program = &cpu->programs.items[id - 1];
		const char *name = (const char *)intern_get(&cpu->names, id).data;
		/* On a crowded machine, even an idle program waits long for its few turns. */
		bool busy = program->wanted_ns >= range / 2 && program->all.total_ns >= range / 20;
		TRY(usage_report(diagnosis, busy ? &program->all : &program->bursts, name, !busy));
	}
	return NULL;
}

static const struct rule cpu_rule = {
	.needs = KIND_BIT(EVENT_sample),
	.state_size = sizeof(struct cpu),
	.thread_size = sizeof(struct cpu_thread),
	.kinds = KIND_BIT(EVENT_sample) | KIND_BIT(EVENT_switch_out) |
		 KIND_BIT(EVENT_thinned_switches),
	.event = cpu_event,
	.thread_end = cpu_thread_end,
	.finish = cpu_finish,
	.thread_deinit = cpu_thread_deinit,
	.deinit = cpu_deinit,
};
REGISTER(rules, cpu_rule);
