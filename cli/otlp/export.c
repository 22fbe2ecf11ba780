/* export --format otlp: the body of one OTLP/HTTP request, in protobuf. */
#include "exports/export.h"

#include "otlp/profiles.h"
#include "otlp/spans.h"
#include "print/cell.h"
#include "text/suggest.h"

static struct tracer_error *otlp_write(struct input *input, FILE *out)
{
	enum {
		SIGNAL_PROFILES,
		SIGNAL_TRACES
	};
	static const char *const signals[] = { "profiles", "traces", NULL };
	size_t chosen = SIGNAL_PROFILES;
	TRY(choice_find("--signal", option_string(input->options, "signal", signals[chosen]),
			signals, &chosen));
	if (chosen == SIGNAL_TRACES)
		return otlp_write_spans(input, out);
	scoped_weights weights = { 0 };
	scoped(buf_deinit) struct buf body = { 0 };
	TRY(weights_read_chosen(input, &weights));
	TRY(otlp_put_profiles(input, &weights, &body));
	return print_flush(&body, out);
}

static const struct option_spec otlp_options[] = {
	{ "signal", 0, OPTION_STRING, "WHAT", "otlp: profiles (default), or traces for requests" },
	{ 0 },
};

static const struct exporter otlp_exporter = { "otlp",
					       "profiles, or requests as spans, for OpenTelemetry",
					       otlp_options, true, otlp_write };
REGISTER(exporters, otlp_exporter);
