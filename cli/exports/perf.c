#include "perfdata/export.h"

#include "exports/export.h"

static struct tracer_error *perf_write(struct input *input, FILE *out)
{
	return perf_export(input->reader, out);
}

static const struct exporter perf_exporter = {
	.name = "perf",
	.summary = "samples and Intel PT, for perf report and perf script",
	.binary = true,
	.write = perf_write,
};
REGISTER(exporters, perf_exporter);
