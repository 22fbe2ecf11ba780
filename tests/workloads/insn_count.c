/* Reads every instruction of a trace through libtracer, and prints the totals. */
#include <inttypes.h>
#include <stdio.h>
#include <tracer.h>
#include <tracer_insn.h>

int main(int argc, char **argv)
{
	struct tracer_reader *reader = NULL;
	struct tracer_insn_reader *insns = NULL;
	const struct tracer_insn *insn;
	uint64_t count = 0, accesses = 0, calls = 0, returns = 0, gaps = 0;
	struct tracer_error *err = tracer_reader_open(argv[argc - 1], &reader);
	err = err ?: tracer_insn_reader_create(reader, &insns);
	while (!err && !(err = tracer_insn_reader_next(insns, &insn)) && insn) {
		count++;
		accesses += insn->access_count;
		calls += !!(insn->flags & TRACER_INSN_CALL);
		returns += !!(insn->flags & TRACER_INSN_RETURN);
		gaps += !!(insn->flags & TRACER_INSN_AFTER_GAP);
	}
	if (err) {
		fprintf(stderr, "%s\n", tracer_error_message(err));
		return 1;
	}
	printf("{\"instructions\": %" PRIu64 ", \"accesses\": %" PRIu64 ", \"calls\": %" PRIu64
	       ", \"returns\": %" PRIu64 ", \"gaps\": %" PRIu64 ", \"skipped\": %" PRIu64 "}\n",
	       count, accesses, calls, returns, gaps, tracer_insn_reader_skipped(insns));
	tracer_insn_reader_destroy(insns);
	tracer_reader_close(reader);
	return 0;
}
