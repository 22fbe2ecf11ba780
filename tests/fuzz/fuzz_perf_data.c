/* The input is a perf.data file, in the file or the pipe format. */
#include "fuzz.h"
#include "perfdata/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_fd perf_data = fuzz_file((struct bytes){ data, size });
	scoped_fd trace = fuzz_file(bytes_of_string(""));
	struct perf_import_totals totals;
	if (fuzz_may(perf_import(perf_data, trace, &(struct perf_import_options){ 0 }, &totals)))
		fuzz_read_back(trace);
	return 0;
}
