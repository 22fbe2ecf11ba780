#include "record/usdt.h"

#include "control/sources.h"
#include "probes/usdt.h"
#include "record/offer.h"

static struct tracer_error *calls_take(json_t *options, json_t *events)
{
	json_t *calls = json_object_get(options, "call");
	for (size_t i = 0; i < json_array_size(calls);) {
		const char *pattern = json_string_value(json_array_get(calls, i));
		if (!source_has("usdt", pattern)) {
			i++;
			continue;
		}
		TRY(events_add(events, pattern));
		json_array_remove(calls, i);
	}
	if (!json_array_size(calls))
		json_object_del(options, "call");
	return NULL;
}

struct tracer_error *usdt_prepare(struct record_session *session)
{
	json_t *events = json_object_get(session->options, "events"), *item;
	TRY(calls_take(session->options, events));
	bool any = false;
	size_t index;
	json_array_foreach(events, index, item) {
		if (!source_has("usdt", json_string_value(item)))
			continue;
		TRY(usdt_pattern_parse(json_string_value(item), &(struct usdt_pattern){ 0 }));
		any = true;
	}
	return any && session->argv ? command_offer(session, USDT_CHANNEL) : NULL;
}
