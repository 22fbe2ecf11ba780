/*
 * encode STEPS DIRECTORY [NAME=VALUE...]: the PT that a CPU would write for what `step` saw.
 *
 * Threads take turns of random length, on random CPUs; with cpus=0 each has its own stream and
 * there are no timing packets. DIRECTORY gets N.pt for each stream, `switches` ("cpu tid out tsc")
 * and, unless repeat is given, `truth` ("stream tid ip tsc").
 */
#include <err.h>
#include <intel-pt.h>

#include "arch/x86_64/x86.h"
#include "base/util.h"
#include "base/vec.h"

#define STREAM_LIMIT 64
#define RETURN_STACK_SIZE 64
#define SHORT_TNT_BITS 6
#define DEFERRED_LIMIT 4
#define TSC_PER_CTC 100
#define MTC_SHIFT 3
#define KERNEL_TSC 5000 /* What a system call or a switch takes. */
#define OVERFLOW_LOSS 300

struct step {
	uint64_t ip, next;
	unsigned length, class, direct;
};

struct thread {
	unsigned tid;
	VEC(struct step) steps;
	size_t done;
};

struct stream {
	FILE *file;
	uint64_t since_psb, last_ip, mtc;
	uint64_t tnt;
	uint8_t tnt_count;
	struct pt_packet deferred[DEFERRED_LIMIT]; /* TIPs that wait for the bits around them. */
	unsigned deferred_count;
	uint64_t returns[RETURN_STACK_SIZE];
	unsigned return_top, return_count;
};

static struct settings {
	uint64_t cpus, psb, turn, compress, overflow, repeat, defer, tnt;
	uint64_t start, end; /* An address filter's. */
} settings = { .cpus = 2,
	       .psb = 2048,
	       .turn = 3000,
	       .compress = 1,
	       .end = UINT64_MAX,
	       .tnt = SHORT_TNT_BITS };

static struct thread threads[STREAM_LIMIT];
static struct stream streams[STREAM_LIMIT];
static size_t thread_count;
static uint64_t tsc = 0x0300001000000000, executed;
static FILE *truth, *switches;
static struct pt_encoder *encoder;
static uint8_t encoded[32];

static void put_now(struct stream *stream, struct pt_packet packet)
{
	pt_enc_sync_set(encoder, 0);
	int size = pt_enc_next(encoder, &packet);
	if (size < 0)
		errx(1, "encode packet %d: %s", packet.type, pt_errstr(pt_errcode(size)));
	fwrite_unlocked(encoded, 1, (size_t)size, stream->file);
	stream->since_psb += (uint64_t)size;
}

static void flush_tnt(struct stream *stream)
{
	if (stream->tnt_count)
		put_now(stream,
			(struct pt_packet){ .type = settings.tnt > SHORT_TNT_BITS ? ppt_tnt_64
										  : ppt_tnt_8,
					    .payload.tnt = { stream->tnt_count, stream->tnt } });
	for (unsigned i = 0; i < stream->deferred_count; i++)
		put_now(stream, stream->deferred[i]);
	stream->tnt = stream->tnt_count = stream->deferred_count = 0;
}

#define PUT(stream, ...) \
	(flush_tnt(stream), put_now(stream, (struct pt_packet){ .type = __VA_ARGS__ }))

static void put_bit(struct stream *stream, bool taken)
{
	stream->tnt = stream->tnt << 1 | taken;
	if (++stream->tnt_count == settings.tnt)
		flush_tnt(stream);
}

static void put_ip(struct stream *stream, enum pt_packet_type type, uint64_t ip)
{
	uint64_t change = ip ^ stream->last_ip;
	enum pt_ip_compression size = !ip		? pt_ipc_suppressed
				      : !(change >> 16) ? pt_ipc_update_16
				      : !(change >> 32) ? pt_ipc_update_32
							: pt_ipc_sext_48;
	PUT(stream, type, .payload.ip = { size, ip });
	stream->last_ip = ip ?: stream->last_ip;
}

static void put_time(struct stream *stream)
{
	if (!settings.cpus)
		return;
	uint64_t ctc = tsc / TSC_PER_CTC;
	PUT(stream, ppt_tsc, .payload.tsc = { tsc & ~(0xffULL << 56) });
	PUT(stream, ppt_tma, .payload.tma = { (uint16_t)ctc, tsc % TSC_PER_CTC });
	stream->mtc = ctc >> MTC_SHIFT;
}

static void pass_time(struct stream *stream, uint64_t ticks)
{
	tsc += ticks;
	while (settings.cpus && stream->mtc < tsc / TSC_PER_CTC >> MTC_SHIFT)
		PUT(stream, ppt_mtc, .payload.mtc = { (uint8_t)++stream->mtc });
}

static void put_mode(struct stream *stream)
{
	PUT(stream, ppt_mode, .payload.mode = { pt_mol_exec, { .exec = { .csl = 1 } } });
}

/* ip is 0 while tracing is off. */
static void put_psb_if_due(struct stream *stream, uint64_t ip)
{
	if (stream->since_psb < settings.psb)
		return;
	PUT(stream, ppt_psb);
	stream->since_psb = stream->last_ip = stream->return_count = 0;
	put_time(stream);
	if (ip) {
		put_mode(stream);
		put_ip(stream, ppt_fup, ip);
	}
	PUT(stream, ppt_psbend);
}

static void put_return(struct stream *stream, uint64_t to)
{
	if (settings.compress && stream->return_count &&
	    stream->returns[--stream->return_top % RETURN_STACK_SIZE] == to) {
		stream->return_count--;
		put_bit(stream, true);
		return;
	}
	stream->return_count = 0;
	put_ip(stream, ppt_tip, to);
}

static void put_indirect(struct stream *stream, uint64_t to)
{
	if (!settings.defer || !stream->tnt_count || stream->deferred_count == DEFERRED_LIMIT) {
		put_ip(stream, ppt_tip, to);
		return;
	}
	stream->deferred[stream->deferred_count++] =
		(struct pt_packet){ .type = ppt_tip, .payload.ip = { pt_ipc_full, to } };
	stream->last_ip = to;
}

static bool in_filter(uint64_t ip)
{
	return ip >= settings.start && ip < settings.end;
}

/* Returns where the CPU then is, or 0 if tracing is off. */
static uint64_t put_step(struct stream *stream, const struct step *step)
{
	if (!in_filter(step->next)) {
		put_ip(stream, ppt_tip_pgd, step->next);
		return 0;
	}
	uint64_t after = step->ip + step->length;
	if (step->class == X86_CALL && step->next != after) {
		stream->returns[stream->return_top++ % RETURN_STACK_SIZE] = after;
		stream->return_count += stream->return_count < RETURN_STACK_SIZE;
	}
	if (step->class == X86_BRANCH)
		put_bit(stream, step->next != after);
	else if (step->class == X86_RETURN)
		put_return(stream, step->next);
	else if (step->class == X86_SYSCALL)
		put_ip(stream, ppt_tip_pgd, 0);
	else if (step->class != X86_OTHER && !step->direct)
		put_indirect(stream, step->next);
	return step->class == X86_SYSCALL ? 0 : step->next;
}

static void put_interrupt(struct stream *stream, uint64_t ip)
{
	put_ip(stream, ppt_fup, ip);
	put_ip(stream, ppt_tip_pgd, 0);
}

/* Drops instructions after a branch, as when the CPU's own buffer is full. */
static uint64_t put_overflow(struct stream *stream, struct thread *thread)
{
	thread->done += OVERFLOW_LOSS;
	settings.overflow = 0;
	PUT(stream, ppt_ovf);
	stream->last_ip = stream->return_count = 0;
	put_ip(stream, ppt_fup, thread->steps.items[thread->done].ip);
	return stream->last_ip;
}

static void run_turn(struct stream *stream, struct thread *thread, size_t length)
{
	uint64_t ip = 0; /* Where the CPU is, while tracing is on. */
	for (; length-- && thread->done < thread->steps.count; executed++) {
		const struct step *step = &thread->steps.items[thread->done++];
		if (!in_filter(step->ip))
			continue;
		if (ip && ip != step->ip)
			put_interrupt(stream, ip);
		if (ip != step->ip) {
			pass_time(stream, KERNEL_TSC);
			put_psb_if_due(stream, 0);
			put_mode(stream);
			put_ip(stream, ppt_tip_pge, step->ip);
		}
		put_psb_if_due(stream, step->ip);
		if (truth)
			fprintf(truth, "%td %u %lx %lu\n", stream - streams, thread->tid, step->ip,
				tsc);
		ip = put_step(stream, step);
		if (settings.overflow && executed >= settings.overflow &&
		    step->class == X86_BRANCH && thread->done + OVERFLOW_LOSS < thread->steps.count)
			ip = put_overflow(stream, thread);
		pass_time(stream, 1);
	}
	if (ip)
		put_interrupt(stream, ip);
}

static void switch_to(struct thread *thread, size_t index)
{
	struct stream *stream = &streams[index];
	if (!stream->file) {
		char name[32];
		snprintf(name, sizeof(name), "%zu.pt", index);
		if (!(stream->file = fopen(name, "we")))
			err(1, "%s", name);
		stream->since_psb = settings.psb;
	}
	/* As in the kernel, PT is on before the switch is recorded. */
	tsc += KERNEL_TSC;
	put_psb_if_due(stream, 0);
	put_time(stream);
	fprintf(switches, "%zu %u 0 %lu\n", index, thread->tid, tsc + KERNEL_TSC / 10);
	run_turn(stream, thread, 1 + (size_t)random() % (2 * settings.turn));
	fprintf(switches, "%zu %u 1 %lu\n", index, thread->tid, tsc += KERNEL_TSC);
}

static void run_threads(void)
{
	for (size_t i = 0; i < thread_count; i++)
		threads[i].done = 0;
	for (bool any = true; any;) {
		any = false;
		for (size_t i = 0; i < thread_count; i++) {
			if (threads[i].done == threads[i].steps.count)
				continue;
			switch_to(&threads[i],
				  settings.cpus ? (size_t)random() % settings.cpus : i);
			any = true;
		}
	}
}

static void read_steps(const char *path)
{
	scoped_file *file = fopen(path, "re");
	for (char line[128]; file && fgets(line, sizeof(line), file) && line[0] == 'I';) {
		char *next = line + 1;
		uint64_t field[6];
		for (size_t i = 0; i < ARRAY_SIZE(field); i++)
			field[i] = strtoull(next, &next, i == 1 || i == 5 ? 16 : 10);
		size_t i = 0;
		while (i < thread_count && threads[i].tid != field[0])
			i++;
		thread_count = MAX(thread_count, i + 1);
		threads[i].tid = (unsigned)field[0];
		if (!vec_push(&threads[i].steps,
			      (struct step){ field[1], field[5], (unsigned)field[2],
					     (unsigned)field[3], (unsigned)field[4] }))
			errx(1, "out of memory");
	}
	if (!thread_count)
		errx(1, "%s has no steps", path);
}

static void read_setting(const char *text)
{
	const char *names[] = { "cpus=",   "psb=",   "turn=", "compress=", "overflow=",
				"repeat=", "defer=", "tnt=",  "start=",	   "end=" };
	uint64_t *values[] = { &settings.cpus,	   &settings.psb,      &settings.turn,
			       &settings.compress, &settings.overflow, &settings.repeat,
			       &settings.defer,	   &settings.tnt,      &settings.start,
			       &settings.end };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strncmp(text, names[i], strlen(names[i]))) {
			*values[i] = strtoull(text + strlen(names[i]), NULL, 0);
			return;
		}
	}
	errx(2, "no setting %s", text);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: encode STEPS DIRECTORY [NAME=VALUE...]");
	for (int i = 3; i < argc; i++)
		read_setting(argv[i]);
	read_steps(argv[1]);
	if (chdir(argv[2]) < 0 || !(switches = fopen("switches", "we")) ||
	    (!settings.repeat && !(truth = fopen("truth", "we"))))
		err(1, "%s", argv[2]);
	encoder = pt_alloc_encoder(&(struct pt_config){ .size = sizeof(struct pt_config),
							.begin = encoded,
							.end = encoded + sizeof(encoded) });
	for (uint64_t round = 0; round < (settings.repeat ?: 1); round++)
		run_threads();
	printf("%lu\n", executed);
	return fflush(NULL) != 0;
}
