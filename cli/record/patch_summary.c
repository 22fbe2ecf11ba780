#include "record/patch_summary.h"

#include "common/command.h"
#include "record/progress.h"
#include "text/units.h"

struct tally {
	size_t count;
	const char *example;
};

static void tally_add(struct tally *tally, const char *name)
{
	tally->count++;
	tally->example = tally->example ?: name;
}

static json_t *tally_name(struct tally tally)
{
	return tally.count > 1 ? json_sprintf("%.100s and %zu more", tally.example, tally.count - 1)
			       : json_sprintf("%.100s", tally.example);
}

void patch_summary_say(const struct patcher *patcher)
{
	struct tally tallies[REFUSAL_COUNT] = { 0 }, untraced = { 0 };
	size_t all = 0;
	map_for_each(&patcher->planned, entry) {
		const struct planned_file *file = entry->pointer;
		for (size_t i = 0; file && i < file->plan.functions.count; i++) {
			const char *name = file->plan.functions.items[i].name;
			struct patch_outcome outcome = file->outcomes[i];
			if (!name || !outcome.is_met)
				continue;
			tally_add(outcome.is_untraced ? &untraced : &tallies[outcome.refusal],
				  name);
			all++;
		}
	}
	if (tallies[PATCH_POSSIBLE].count && patcher->longest_pause_ns)
		progress_say("Patched %zu of %zu functions; the longest pause was %s.",
			     tallies[PATCH_POSSIBLE].count, all,
			     human_duration(patcher->longest_pause_ns).text);
	else if (tallies[PATCH_POSSIBLE].count)
		progress_say("Patched %zu of %zu functions.", tallies[PATCH_POSSIBLE].count, all);
	for (enum patch_refusal why = PATCH_POSSIBLE + 1; why < REFUSED_PROCESS; why++) {
		scoped_json *names = tallies[why].count ? tally_name(tallies[why]) : NULL;
		if (names)
			progress_say("Uprobes for %s: %s.", json_string_value(names),
				     patch_refusal_text(why));
	}
	scoped_json *names = untraced.count ? tally_name(untraced) : NULL;
	if (names)
		cli_warn("%s cannot be traced beside the heap's agent or another recording's "
			 "patches",
			 json_string_value(names));
}
