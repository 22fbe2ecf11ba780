#include "perfdata/sample.h"

#define WORD sizeof(uint64_t)
#define BRANCH_SIZE (3 * WORD)

#define TRAILER_FIELDS                                                                 \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static size_t size_of_fields(uint64_t fields)
{
	return WORD * (size_t)__builtin_popcountll(fields);
}

/* Where all of the file's events keep their id in this record. Past its end if they have none. */
static size_t id_offset(uint64_t type, const struct perf_record *record)
{
	bool sample = record->type == PERF_RECORD_SAMPLE;
	if (type & PERF_SAMPLE_IDENTIFIER)
		return sample ? 0 : record->body.size - WORD;
	if (!(type & PERF_SAMPLE_ID))
		return SIZE_MAX;
	if (sample)
		return size_of_fields(type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
					      PERF_SAMPLE_ADDR));
	return record->body.size -
	       size_of_fields(type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
}

static const struct perf_source *find_event(const struct perf_meta *meta,
					    const struct perf_record *record)
{
	if (!meta->events.count)
		return NULL;
	const struct perf_source *first = meta->events.items[0];
	bool sample = record->type == PERF_RECORD_SAMPLE;
	if (meta->events.count == 1 || (!sample && !first->attr.sample_id_all))
		return first;
	struct cursor cur = cursor_of(record->body);
	cursor_take(&cur, id_offset(first->attr.sample_type, record));
	uint64_t id = cursor_u64(&cur);
	/* The records that perf makes up have id 0, and the first event's layout. */
	if (!id || cur.failed)
		return first;
	return map_get(&meta->events_by_id, id) ?: sample ? NULL : first;
}

static uint64_t word_if(struct cursor *cur, uint64_t present)
{
	return present ? cursor_u64(cur) : 0;
}

static struct bytes take_array(struct cursor *cur, uint64_t count, size_t item_size)
{
	return cursor_take(cur, count > cursor_left(cur) ? UINT64_MAX : count * item_size);
}

/* From the tid to the cpu, which samples and trailers have in the same order. */
static void parse_identity(struct cursor *cur, uint64_t type, struct perf_sample *sample)
{
	if (type & PERF_SAMPLE_TID) {
		sample->pid = cursor_u32(cur);
		sample->tid = cursor_u32(cur);
	}
	sample->time = word_if(cur, type & PERF_SAMPLE_TIME);
	sample->addr = word_if(cur, type & PERF_SAMPLE_ADDR);
	word_if(cur, type & PERF_SAMPLE_ID);
	word_if(cur, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		sample->cpu = (uint32_t)cursor_u64(cur);
}

static struct bytes take_counts(struct cursor *cur, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(cur) : 1;
	cursor_take(cur, size_of_fields(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
						  PERF_FORMAT_TOTAL_TIME_RUNNING)));
	return take_array(cur, count,
			  WORD + size_of_fields(format & (PERF_FORMAT_ID | PERF_READ_LOST)));
}

static struct bytes take_branches(struct cursor *cur, uint64_t branch_type)
{
	uint64_t count = cursor_u64(cur);
	word_if(cur, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
	struct bytes branches = take_array(cur, count, BRANCH_SIZE);
	if (branch_type & PERF_BRANCH_COUNTERS)
		take_array(cur, count, WORD);
	return branches;
}

static struct bytes take_stack(struct cursor *cur)
{
	struct bytes stack = cursor_take(cur, cursor_u64(cur));
	uint64_t used = word_if(cur, stack.size);
	stack.size = MIN(stack.size, used);
	return stack;
}

static void parse_sample(struct cursor *cur, const struct perf_event_attr *attr,
			 struct perf_sample *sample)
{
	uint64_t type = attr->sample_type;
	word_if(cur, type & PERF_SAMPLE_IDENTIFIER);
	sample->ip = word_if(cur, type & PERF_SAMPLE_IP);
	parse_identity(cur, type, sample);
	sample->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(cur)
			 : attr->freq		   ? 1
						   : attr->sample_period;
	if (type & PERF_SAMPLE_READ)
		sample->counts = take_counts(cur, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		sample->call_chain = take_array(cur, cursor_u64(cur), WORD);
	if (type & PERF_SAMPLE_RAW)
		sample->raw = cursor_take(cur, cursor_u32(cur));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		sample->branches = take_branches(cur, attr->branch_sample_type);
	if ((sample->register_abi = word_if(cur, type & PERF_SAMPLE_REGS_USER)))
		sample->registers = cursor_take(cur, size_of_fields(attr->sample_regs_user));
	if (type & PERF_SAMPLE_STACK_USER)
		sample->stack = take_stack(cur);
	sample->weight = word_if(cur, type & PERF_SAMPLE_WEIGHT_TYPE);
	if (type & PERF_SAMPLE_WEIGHT_STRUCT)
		sample->weight = (uint32_t)sample->weight;
	sample->data_source = word_if(cur, type & PERF_SAMPLE_DATA_SRC);
	word_if(cur, type & PERF_SAMPLE_TRANSACTION);
	if (word_if(cur, type & PERF_SAMPLE_REGS_INTR))
		cursor_take(cur, size_of_fields(attr->sample_regs_intr));
	sample->phys = word_if(cur, type & PERF_SAMPLE_PHYS_ADDR);
	word_if(cur, type & PERF_SAMPLE_CGROUP);
	sample->page_size = word_if(cur, type & PERF_SAMPLE_DATA_PAGE_SIZE);
	word_if(cur, type & PERF_SAMPLE_CODE_PAGE_SIZE);
	sample->aux = cursor_take(cur, word_if(cur, type & PERF_SAMPLE_AUX));
}

bool perf_sample_parse(const struct perf_meta *meta, const struct perf_record *record,
		       struct perf_sample *ret)
{
	*ret = (struct perf_sample){
		.event = find_event(meta, record),
		.pid = PERF_NO_ID,
		.tid = PERF_NO_ID,
		.cpu = PERF_NO_ID,
	};
	struct cursor cur = cursor_of(record->body);
	if (record->type == PERF_RECORD_SAMPLE) {
		if (!ret->event)
			return false;
		parse_sample(&cur, &ret->event->attr, ret);
	} else if (ret->event && ret->event->attr.sample_id_all) {
		uint64_t type = ret->event->attr.sample_type & TRAILER_FIELDS;
		cursor_take(&cur, record->body.size - size_of_fields(type));
		parse_identity(&cur, type, ret);
	}
	return !cur.failed;
}
