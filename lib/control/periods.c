#include "control/periods.h"

#include "control/option.h"
#include "text/safe.h"
#include "text/units.h"

json_t *sending_totals_pack(const struct sending_totals *totals)
{
	return json_pack("{sI sI sI sI so}", "sent", (json_int_t)totals->sent, "waiting",
			 (json_int_t)totals->waiting, "dropped", (json_int_t)totals->dropped,
			 "missed_ns", (json_int_t)totals->missed_ns, "problem",
			 *totals->problem ? message_text(totals->problem, sizeof(totals->problem))
					  : json_null());
}

struct sending_totals sending_totals_unpack(const json_t *object)
{
	struct sending_totals totals = {
		option_number(object, "sent", 0),
		option_number(object, "waiting", 0),
		option_number(object, "dropped", 0),
		option_number(object, "missed_ns", 0),
	};
	bytes_to_string(bytes_of_string(option_string(object, "problem", "")), totals.problem,
			sizeof(totals.problem));
	return totals;
}

void sending_totals_put(struct buf *out, const char *heading, const struct sending_totals *totals)
{
	buf_printf(out, "%s: %s sent", heading, human_count(totals->sent).text);
	if (totals->waiting)
		buf_printf(out, ", %s waiting", human_count(totals->waiting).text);
	if (totals->dropped)
		buf_printf(out, ", %s DROPPED", human_count(totals->dropped).text);
	if (totals->missed_ns)
		buf_printf(out, ", %s MISSED", human_duration(totals->missed_ns).text);
	if (*totals->problem) {
		text_put(out, " (");
		text_put_terminal(out, bytes_of_string(totals->problem));
		text_put(out, ")");
	}
}
