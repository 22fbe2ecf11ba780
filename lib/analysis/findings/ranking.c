#include "analysis/findings/ranking.h"

#include <stdarg.h>

#include "analysis/code.h"
#include "base/shortage.h"
#include "text/safe.h"

/* A finding costs at least this much, and this part of the range. */
#define LEAST_IMPACT_NS (50 * MSEC)
#define RANGE_FRACTION 50
/* It also costs this part of the program's CPU time, or held a thread up this long at once. */
#define RUNNING_FRACTION 5
#define LONG_HOLD_UP_NS (250 * MSEC)
#define FINDING_LIMIT 20
#define NOTE_LIMIT 3
#define FUNCTIONS_NAMED 3

static const struct column columns[] = {
	{ "kind", "Kind", CELL_TEXT },
	{ "text", "Finding", CELL_TEXT },
	{ "impact_ns", "Cost", CELL_DURATION },
	{ "impact_bytes", "Size", CELL_BYTES },
	{ "pid", NULL, CELL_ID },
	{ "tid", NULL, CELL_ID },
	{ "start_ns", NULL, CELL_TIME },
	{ "end_ns", NULL, CELL_TIME },
	{ "evidence", "Evidence", CELL_TEXT },
	{ 0 },
};

/* "" when memory runs out, which the table has then noted as a shortage. */
static const char *text_keep(struct diagnosis *diagnosis, const char *text)
{
	uint32_t id = intern_add(&diagnosis->texts, text, strlen(text));
	return (const char *)intern_get(&diagnosis->texts, id).data;
}

__attribute__((format(printf, 2, 0))) static const char *text_format(struct diagnosis *diagnosis,
								     const char *fmt, va_list args)
{
	char *text;
	if (vasprintf(&text, fmt, args) < 0) {
		shortage_note();
		return "";
	}
	const char *kept = text_keep(diagnosis, text);
	free(text);
	return kept;
}

const char *diagnosis_printf(struct diagnosis *diagnosis, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	const char *text = text_format(diagnosis, fmt, args);
	va_end(args);
	return text;
}

const char *diagnosis_code(struct diagnosis *diagnosis, uint32_t stack)
{
	scoped(buf_deinit) struct buf text = { 0 };
	code_put_with_callers(&text, diagnosis->reader, code_telling(diagnosis->reader, stack),
			      FUNCTIONS_NAMED);
	return text.size ? text_keep(diagnosis, text_string(&text)) : "unknown code";
}

struct tracer_error *finding_add(struct diagnosis *diagnosis, const struct finding *finding,
				 const char *fmt, ...)
{
	struct finding kept = *finding;
	va_list args;
	va_start(args, fmt);
	kept.text = text_format(diagnosis, fmt, args);
	va_end(args);
	kept.kind = text_keep(diagnosis, finding->kind);
	kept.evidence = text_keep(diagnosis, finding->evidence);
	kept.explains = text_keep(diagnosis, finding->explains ?: "");
	return vec_push(&diagnosis->findings, kept) ? NULL : tracer_error_nomem();
}

static uint64_t range_ns(const struct diagnosis *diagnosis)
{
	return diagnosis->to_ns - MIN(diagnosis->from_ns, diagnosis->to_ns);
}

bool diagnosis_matters(const struct diagnosis *diagnosis, const struct finding *finding)
{
	if (finding->fatal || finding->impact_bytes)
		return true;
	if (finding->impact_ns < MAX(LEAST_IMPACT_NS, range_ns(diagnosis) / RANGE_FRACTION))
		return finding->longest_ns >= LONG_HOLD_UP_NS;
	return finding->impact_ns >= diagnosis->total.running_ns / RUNNING_FRACTION ||
	       finding->longest_ns >= LONG_HOLD_UP_NS;
}

static bool ids_overlap(uint32_t a, uint32_t b)
{
	return !a || !b || a == b;
}

static bool words_have(const char *words, const char *word)
{
	for (size_t size; (size = strcspn(words, " ")); words += size + !!words[size])
		if (!strncmp(words, word, size) && !word[size])
			return true;
	return false;
}

static bool finding_accounts_for(const struct finding *cause, const char *kinds,
				 const struct finding *symptom)
{
	return cause != symptom && words_have(kinds, symptom->kind) &&
	       ids_overlap(cause->pid, symptom->pid) && ids_overlap(cause->tid, symptom->tid) &&
	       (cause->fatal || cause->impact_bytes || symptom->impact_ns / 2 <= cause->impact_ns);
}

/* A leak goes on throughout, so it ranks just above what kept one thread busy throughout. */
static uint64_t finding_rank(const struct diagnosis *diagnosis, const struct finding *finding)
{
	uint64_t rank = finding->impact_bytes ? range_ns(diagnosis) + 1 : finding->impact_ns;
	if (finding->precedes) {
		vec_for_each(&diagnosis->findings, other)
			if (finding_accounts_for(finding, finding->precedes, other))
				rank = MAX(rank, other->impact_ns + 1);
	}
	return finding->is_effect ? 0 : rank;
}

static int finding_compare(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	if (a->fatal != b->fatal)
		return a->fatal ? -1 : 1;
	if (a->rank != b->rank)
		return a->rank > b->rank ? -1 : 1;
	if (a->impact_bytes != b->impact_bytes)
		return a->impact_bytes > b->impact_bytes ? -1 : 1;
	return strcmp(a->text, b->text);
}

static void finding_add_row(const struct diagnosis *diagnosis, const struct finding *finding,
			    struct rows *rows)
{
	scoped(buf_deinit) struct buf evidence = { 0 };
	buf_printf(&evidence, "tracectl %s", finding->evidence);
	bool narrowed = strstr(finding->evidence, "--tid") || strstr(finding->evidence, "--pid");
	if (!narrowed && (finding->tid || finding->pid))
		buf_printf(&evidence, finding->tid ? " --tid %u" : " --pid %u",
			   finding->tid ?: finding->pid);
	rows_add(rows, cell_text(finding->kind), cell_text(finding->text),
		 cell_number(finding->impact_ns),
		 cell_number_if(finding->impact_bytes, finding->impact_bytes),
		 cell_number_if(finding->pid, finding->pid),
		 cell_number_if(finding->tid, finding->tid),
		 cell_number(MAX(finding->start_ns, diagnosis->from_ns)),
		 cell_number(MIN(finding->end_ns ?: UINT64_MAX, diagnosis->to_ns)),
		 cell_text(text_string(&evidence)));
}

struct tracer_error *findings_rank(struct diagnosis *diagnosis, struct rows *rows)
{
	rows_init(rows, columns);
	size_t kept = 0;
	vec_for_each(&diagnosis->findings, finding)
		if (finding->is_note && rows->notes.count < NOTE_LIMIT)
			rows_note(rows, "%s", finding->text);
		else if (!finding->is_note && diagnosis_matters(diagnosis, finding))
			diagnosis->findings.items[kept++] = *finding;
	diagnosis->findings.count = kept;
	vec_for_each(&diagnosis->findings, finding)
		finding->rank = finding_rank(diagnosis, finding);
	vec_sort(&diagnosis->findings, finding_compare);
	diagnosis->findings.count = MIN(kept, (size_t)FINDING_LIMIT * FINDING_LIMIT);
	vec_for_each(&diagnosis->findings, finding) {
		bool explained = false;
		vec_for_each(&diagnosis->findings, cause)
			explained |= finding_accounts_for(cause, cause->explains, finding);
		if (!explained && rows->count < FINDING_LIMIT)
			finding_add_row(diagnosis, finding, rows);
	}
	return rows_error(rows);
}
