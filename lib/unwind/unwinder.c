#include "unwind/unwinder.h"

#include <sys/mman.h>

#include "symbols/rules.h"
#include "unwind/rule_cache.h"
#include "unwind/step.h"

#define SITE_COUNT 8192
#define RULE_CACHE_SIZE_LIMIT (64 * MIB)
/* Leaves room for the kernel's frames. */
#define USER_DEPTH_LIMIT (STACK_DEPTH_LIMIT - 256)

/* All that is known of one address of one process, for as long as its mappings stay the same. */
struct site {
	uint64_t address, revision;
	uint32_t process; /* Its index plus one. */
	bool executable, unreadable, ends_call;
	struct object *object;
	uint64_t offset;
	struct code_rule found;
};

struct unwinder {
	struct code_reader reader; /* First, so that its functions can find the rest. */
	const struct process *process;
	struct rule_cache rules;
	struct map perf_maps; /* Objects, by the index of their process. */
	struct site sites[SITE_COUNT];
	struct unwound_frame frames[USER_DEPTH_LIMIT + 1];
};

static struct object *unwinder_perf_map(struct unwinder *unwinder, const struct process *process)
{
	struct map_entry *entry = map_insert(&unwinder->perf_maps, process->index);
	if (!entry || entry->pointer)
		return entry ? entry->pointer : NULL;
	struct object *object = perf_map_object(process->pid);
	if (object)
		object->generation = process->index;
	return entry->pointer = object;
}

static void site_locate(struct unwinder *unwinder, const struct process *process, uint64_t address,
			struct site *site)
{
	const struct mapping *mapping = process_mapping(process, address);
	*site = (struct site){ .address = address,
			       .revision = process->revision,
			       .offset = address };
	if (!mapping)
		return;
	site->object = mapping->object;
	site->executable = mapping->prot & PROT_EXEC;
	if (path_has_file(mapping->object->path))
		site->offset = address - mapping->start + mapping->offset;
	else if (site->executable && path_is_anonymous(mapping->object->path))
		site->object = unwinder_perf_map(unwinder, process);
}

static struct site *site_slot(struct unwinder *unwinder, uint64_t address)
{
	return &unwinder->sites[hash_number(address + unwinder->process->index) % SITE_COUNT];
}

static void site_fill(struct unwinder *unwinder, uint64_t address, struct site *site)
{
	site_locate(unwinder, unwinder->process, address, site);
	if (site->executable && site->object && path_has_file(site->object->path) &&
	    site->object != map_get(&unwinder->perf_maps, unwinder->process->index))
		site->unreadable = !rule_cache_find(&unwinder->rules, site->object, site->offset,
						    &site->found);
	site->ends_call = site->found.code && may_end_call(site->found.code);
	/* A failure is not remembered here, so that the cache of rules can try again. */
	if (!site->unreadable)
		site->process = unwinder->process->index + 1;
}

/* The result lasts until the next call. */
static inline const struct site *unwinder_site(struct unwinder *unwinder, uint64_t address)
{
	const struct process *process = unwinder->process;
	struct site *site = site_slot(unwinder, address);
	if (site->address != address || site->revision != process->revision ||
	    site->process != process->index + 1)
		site_fill(unwinder, address, site);
	return site;
}

static bool reader_is_code(struct code_reader *reader, uint64_t address)
{
	return unwinder_site((struct unwinder *)reader, address)->executable;
}

static const unsigned char *reader_bytes(struct code_reader *reader, uint64_t address)
{
	return unwinder_site((struct unwinder *)reader, address)->found.code;
}

/* A return address may lie just past its mapping, so the site is that of the byte before. */
static struct unwound_frame site_frame(const struct site *site, bool is_return)
{
	struct frame_key key = { site->offset + is_return, is_return ? FRAME_RETURN : 0 };
	return (struct unwound_frame){ site->object, key };
}

static enum cut_reason why_cut(const struct walk *walk, bool had_rule, bool unreadable)
{
	const struct stack_snapshot *snapshot = walk->snapshot;
	uint64_t end = 0, sp = walk->registers[walk->machine.sp];
	if (unreadable)
		return CUT_NO_OBJECT;
	for (size_t i = 0; i < snapshot->piece_count; i++)
		end = MAX(end, snapshot->pieces[i].address + snapshot->pieces[i].bytes.size);
	/* Without a rule, a read far from the stack only shows that there is no frame pointer. */
	if (!walk->missed ||
	    (!had_rule && (!walk->followed_frame_pointer || walk->missed_address - sp > 16 * MIB)))
		return CUT_NO_UNWIND_INFO;
	return walk->missed_address >= end && snapshot->end_reason ? snapshot->end_reason
								   : CUT_UNREADABLE;
}

/*
 * The site of the walk's next frame. A return address that no call precedes was planted, by a
 * signal, a new fiber or a preempting runtime, and is itself the instruction to look at.
 */
static inline const struct site *walk_site(struct unwinder *unwinder, struct walk *walk,
					   bool innermost, bool *planted)
{
	uint64_t ip = walk->registers[walk->machine.ip];
	const struct site *site = unwinder_site(unwinder, ip - walk->ip_is_return);
	*planted = !innermost && walk->ip_is_return && site->found.code && !site->ends_call;
	if (!*planted)
		return site;
	walk->ip_is_return = false;
	return unwinder_site(unwinder, ip);
}

/* Adds frames until the outermost, and is then true. */
static bool unwinder_run(struct unwinder *unwinder, struct walk *walk, size_t *count,
			 enum cut_reason *reason)
{
	/* Nothing called the routine that a fiber returns to, whatever its table says. */
	bool may_be_outermost = false;
	*reason = CUT_NO_UNWIND_INFO;
	for (*count = 0; *count < USER_DEPTH_LIMIT;) {
		bool planted, by_table = !walk->followed_frame_pointer;
		const struct site *site = walk_site(unwinder, walk, !*count, &planted);
		if (*count && !site->executable)
			return may_be_outermost;
		struct bytes rule = site->found.rule;
		bool unreadable = site->unreadable;
		may_be_outermost = planted && by_table && rule.size && rule.data[0] == RULE_CALL;
		unwinder->frames[(*count)++] = site_frame(site, walk->ip_is_return);
		walk->missed = false;
		enum step step = rule.size ? step_by_rule(walk, rule, &unwinder->reader)
					   : step_by_convention(walk, &unwinder->reader);
		if (step == STEP_FAILED)
			*reason = why_cut(walk, rule.size, unreadable);
		if (step != STEP_DONE)
			return step == STEP_OUTERMOST;
	}
	*reason = CUT_DEPTH_LIMIT;
	return false;
}

const struct unwound_frame *unwinder_walk(struct unwinder *unwinder, const struct process *process,
					  const struct stack_snapshot *snapshot, size_t *count)
{
	if (unwinder->rules.size > RULE_CACHE_SIZE_LIMIT) {
		rule_cache_trim(&unwinder->rules, true);
		memset(unwinder->sites, 0, sizeof(unwinder->sites));
	}
	struct walk walk;
	enum cut_reason reason;
	walk_init(&walk, snapshot);
	unwinder->process = process;
	if (!unwinder_run(unwinder, &walk, count, &reason))
		unwinder->frames[(*count)++] =
			(struct unwound_frame){ .key = { reason, FRAME_TRUNCATED } };
	return unwinder->frames;
}

struct unwound_frame unwinder_frame(struct unwinder *unwinder, const struct process *process,
				    uint64_t address, uint32_t flags)
{
	bool is_return = flags & FRAME_RETURN;
	struct site site;
	site_locate(unwinder, process, address - is_return, &site);
	return site_frame(&site, is_return);
}

void unwinder_trim(struct unwinder *unwinder)
{
	memset(unwinder->sites, 0, sizeof(unwinder->sites));
	rule_cache_trim(&unwinder->rules, false);
	map_for_each(&unwinder->perf_maps, entry)
		object_put(entry->pointer);
	map_deinit(&unwinder->perf_maps);
	unwinder->perf_maps = (struct map){ 0 };
}

struct tracer_error *unwinder_create(struct inspector *inspector, struct unwinder **ret)
{
	struct unwinder *unwinder = calloc(1, sizeof(*unwinder));
	if (!unwinder)
		return tracer_error_nomem();
	unwinder->reader = (struct code_reader){ reader_is_code, reader_bytes };
	unwinder->rules.inspector = inspector;
	*ret = unwinder;
	return NULL;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	rule_cache_trim(&unwinder->rules, true);
	unwinder_trim(unwinder);
	free(unwinder);
}

uint32_t frames_encode(struct encoder *encoder, uint32_t callers,
		       const struct unwound_frame *frames, size_t count)
{
	while (count--) {
		uint32_t frame = encoder_frame(encoder, frames[count].object, frames[count].key);
		callers = encoder_stack(encoder, callers, frame);
	}
	return callers;
}
