#include "analysis/outside/tally.h"

#include "text/safe.h"

struct total_key {
	uint64_t limit, affinity;
	uint32_t by, reason, pid, subject, party, party_comm;
	char program[COMM_SIZE];
};

static struct total_key key_make(const struct holdup *holdup, unsigned by)
{
	struct total_key key = {
		.limit = by & BY_LIMIT ? holdup->limit : 0,
		.affinity = by & BY_LIMIT ? holdup->affinity : 0,
		.by = by,
		.reason = by & BY_REASON ? holdup->reason : 0,
		.pid = by & BY_PROCESS ? holdup->pid : 0,
		.subject = by & BY_SUBJECT ? holdup->subject : 0,
		.party = by & BY_PARTY ? holdup->party.type : 0,
		.party_comm = by & BY_PARTY ? holdup->party.comm : 0,
	};
	if (by & BY_PROGRAM)
		memcpy(key.program, holdup->program, strnlen(holdup->program, COMM_SIZE));
	return key;
}

static void total_note(struct total *total, const struct holdup *holdup)
{
	struct holdup *kept = &total->holdup, before = *kept;
	if (!total->cost.count || holdup->weight_ns > kept->weight_ns)
		*kept = *holdup;
	if (!total->cost.count)
		return;
	kept->amount = before.amount + holdup->amount;
	kept->party.pid = before.party.pid == holdup->party.pid ? holdup->party.pid : 0;
	kept->party.stack = kept->party.stack ?: before.party.stack ?: holdup->party.stack;
}

static struct tracer_error *total_add(struct tally *tally, unsigned by, const struct holdup *holdup,
				      uint32_t *ret)
{
	struct total_key key = key_make(holdup, by);
	uint32_t id = intern_add(&tally->keys, &key, sizeof(key));
	if (!id || !vec_ensure(&tally->totals, id))
		return tracer_error_nomem();
	struct total *total = &tally->totals.items[id - 1];
	total_note(total, holdup);
	const struct map_entry *container = map_find(&tally->containers, total->holdup.pid);
	total->container = container ? (uint32_t)container->value : 0;
	TRY(cost_add(&total->cost, holdup->task, holdup->start_ns, holdup->end_ns,
		     holdup->weight_ns, holdup->stack));
	if (holdup->of_process)
		total->cost.tid = 0;
	*ret = id - 1;
	return NULL;
}

struct tracer_error *tally_add(struct tally *tally, const struct tally_spec *spec,
			       const struct holdup *holdup)
{
	if (!(spec->reasons & REASON_BIT(holdup->reason)))
		return NULL;
	uint32_t whole_index = 0, part_index = 0;
	TRY(total_add(tally, spec->whole, holdup, &whole_index));
	if (!spec->part)
		return NULL;
	TRY(total_add(tally, spec->whole | spec->part, holdup, &part_index));
	struct total *totals = tally->totals.items;
	struct total *whole = &totals[whole_index], *part = &totals[part_index];
	if (!whole->part_count || part->cost.total_ns > totals[whole->largest_part].cost.total_ns)
		whole->largest_part = part_index;
	whole->part_count += !part->whole;
	part->whole = whole_index + 1;
	return NULL;
}

struct tracer_error *tally_event(struct tally *tally, const struct tally_spec *spec,
				 const struct tracer_reader *reader,
				 const struct tracer_event *event)
{
	struct holdup holdup;
	if (event->kind != EVENT_container)
		return holdup_of_event(reader, event, &holdup) ? tally_add(tally, spec, &holdup)
							       : NULL;
	struct map_entry *entry = map_insert(&tally->containers, event->pid);
	if (!entry)
		return tracer_error_nomem();
	entry->value = event->container.name;
	return NULL;
}

struct tracer_error *tally_wait(struct tally *tally, const struct tally_spec *spec,
				const struct tracer_reader *reader, const struct wait_span *span)
{
	struct holdup holdup;
	return spec->reasons & REASON_BIT(span->reason) && holdup_of_wait(reader, span, &holdup)
		       ? tally_add(tally, spec, &holdup)
		       : NULL;
}

void tally_deinit(void *arg)
{
	struct tally *tally = arg;
	vec_for_each(&tally->totals, total)
		cost_deinit(&total->cost);
	vec_deinit(&tally->totals);
	intern_deinit(&tally->keys);
	map_deinit(&tally->containers);
}

struct finding finding_of_total(const char *kind, const struct total *total)
{
	return finding_of_cost(kind, "report waits --by reason", &total->cost);
}

const char *total_who(struct diagnosis *diagnosis, const struct total *total)
{
	const struct cost *cost = &total->cost;
	const char *program = total->holdup.program;
	const char *who = cost_who(diagnosis, cost);
	/* Threads have many names, and their process one. */
	if (!cost->pid)
		who = diagnosis_printf(diagnosis, "%s processes", program);
	else if (!cost->tid)
		who = diagnosis_printf(diagnosis, "%s%s (pid %u)",
				       total->holdup.of_process ? "" : "threads of ", program,
				       cost->pid);
	if (!total->container)
		return who;
	return diagnosis_printf(diagnosis, "%s in container %s", who,
				reader_string(diagnosis->reader, total->container));
}

const char *total_where(struct diagnosis *diagnosis, const struct total *total)
{
	if (!total->cost.stacks.count)
		return "";
	return diagnosis_printf(diagnosis, ", in %s", cost_code(diagnosis, &total->cost));
}

const char *total_party(struct diagnosis *diagnosis, const struct total *total)
{
	const struct party *party = &total->holdup.party;
	const char *name =
		party_name(diagnosis->reader, party, total->holdup.reason) ?: "[unknown]";
	if (party->type != PARTY_TARGET && party->type != PARTY_TASK)
		return name;
	return party->pid ? diagnosis_printf(diagnosis, "%s (pid %u)", name, party->pid)
			  : diagnosis_printf(diagnosis, "%s processes", name);
}

const char *total_limit(struct diagnosis *diagnosis, const struct total *total)
{
	scoped(buf_deinit) struct buf text = { 0 };
	holdup_put_limit(&text, diagnosis->reader, &total->holdup);
	return diagnosis_printf(diagnosis, "%s", text_string(&text));
}
