/* The privileged half of a recording, as its sources see it. */
#pragma once

#include <linux/perf_event.h>

#include "base/bytes.h"
#include "base/registry.h"
#include "format/event.h"
#include "shared/recording.h"
#include "wire/records.h"

#define RECORD_SIZE_LIMIT MIB
#define BUFFER_FULL_CURE "a buffer was full: raise --buffer, or record less with -e"

struct bpf_program;
struct collector;
struct tracer_bpf; /* The skeleton of all of bpf/: "tracer.skel.h". */

/* One mechanism, in one file under daemon/collector/sources/. Every hook but prepare may be NULL.
 */
struct source_ops {
	const char *name;
	size_t state_size; /* Zeroed memory that each hook gets as `state`. */
	/*
	 * Before BPF is loaded: sets *active if the recording needs the source, which alone makes
	 * the other hooks run, and sets constants. The programs in its row of lib/control/sources.c
	 * are chosen already; it may add others with bpf_program__set_autoload().
	 */
	struct tracer_error *(*prepare)(struct collector *collector, void *state, bool *active);
	/* BPF is loaded, its tp_btf programs are attached, and no task is a target yet. */
	struct tracer_error *(*start)(struct collector *collector, void *state);
	/* Process records as they are drained: thread, fork, exec, exit, drop and mapping. */
	void (*observe)(struct collector *collector, void *state, const struct tracer_event *event);
	/* The first targets are marked and observed; the client is about to hear "started". */
	struct tracer_error *(*attached)(struct collector *collector, void *state);
	/* Each round, at least ten times a second. Must not block. */
	struct tracer_error *(*drain)(struct collector *collector, void *state);
	/* A request, such as a snapshot's, is about to reach the writer; a drain comes first. */
	void (*flush)(struct collector *collector, void *state);
	/* A CPU has come back online, and its old perf events are dead. */
	void (*cpu_online)(struct collector *collector, void *state, uint32_t cpu);
	/* Stops producing, with recording_stopped set; one more drain follows. */
	void (*stop)(struct collector *collector, void *state);
	/* After the file is finished, so it may be slow. Also follows a failed prepare or start. */
	void (*deinit)(struct collector *collector, void *state);
};

REGISTRY_DECLARE(sources, struct source_ops);

const struct recording *collector_recording(const struct collector *collector);
struct tracer_bpf *collector_bpf(const struct collector *collector);
/* Whether this kernel has a hook for SEC("tp_btf/NAME"). Call it in prepare. */
bool collector_has_tracepoint(const struct collector *collector, const char *name);

/* Whether -C allows the CPU; whether it is online. Numbers are below collector_cpu_count(). */
bool collector_uses_cpu(const struct collector *collector, uint32_t cpu);
bool collector_cpu_is_online(const struct collector *collector, uint32_t cpu);
uint32_t collector_cpu_count(const struct collector *collector);
/* --buffer or its default, as a power of two. */
size_t collector_buffer_size(const struct collector *collector);
/* When the first targets were marked: the trace's start. */
uint64_t collector_start_time(const struct collector *collector);
/* The trace's end; UINT64_MAX until then. */
uint64_t collector_stop_time(const struct collector *collector);

/* A socket whose other end is writer_channel() of the same name. Call it in prepare. */
struct tracer_error *collector_channel(struct collector *collector, const char *name, int *ret);
/* Makes rounds, the writer's too, come at least this often: for user rings. Call it in prepare. */
void collector_hasten(struct collector *collector, uint64_t interval_ns);
/* Has the writer see what has been queued at the end of this round. */
void collector_publish_soon(struct collector *collector);
/* Starts a round whenever fd, which stays the caller's, polls readable. */
struct tracer_error *collector_watch(struct collector *collector, int fd);

/*
 * Room in the queue for a record of this kind with `size` bytes after its header, which is zeroed
 * but for kind, size, the present time and RECORD_NO_CPU. It is sent at the end of the round. NULL
 * if the queue is full: leave the data where it is until the next round, or count a loss. Only the
 * draining thread may call this and the functions below.
 */
struct record *collector_reserve(struct collector *collector, unsigned kind, size_t size);
/* The same, waiting a while for room. For what cannot be left: not for an ordinary drain. */
struct record *collector_reserve_wait(struct collector *collector, unsigned kind, size_t size);
/* Sends an event whose STRING fields are spans in its heap, as TEXT is. False if there is no room.
 */
bool collector_emit(struct collector *collector, const struct tracer_event *event, bool wait);
/* An extra round, for a hook that fills a ring. False if it has not emptied them all. */
bool collector_drain(struct collector *collector);
/* Drains until the writer has looked at what is queued now, or until that time. For `attached`. */
void collector_await_preview(struct collector *collector, uint64_t deadline);
/* Runs an iter/task program that writes whole records with bpf_seq_write(), and sends them. */
struct tracer_error *collector_iterate(struct collector *collector, struct bpf_program *program);
/* The same, but it may pass over processes whose records have not been drained yet. Cheaper. */
struct tracer_error *collector_iterate_known(struct collector *collector,
					     struct bpf_program *program);
/* False while a sleepable one is still being loaded, which collector_iterate() would wait for. */
bool collector_can_iterate(struct collector *collector, const struct bpf_program *program);
/* Counts dropped events. what and cure must be string constants. */
void collector_lost(struct collector *collector, const char *what, const char *cure,
		    uint64_t count);
/* Tells the user now, and leaves a note in the trace. */
void collector_warn(struct collector *collector, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));
/* Whether the process was a target at that time, for records that BPF cannot filter. */
bool collector_is_target(const struct collector *collector, uint32_t pid, uint64_t time);

/* Calls fn for one live thread of each target process. */
typedef void process_fn(struct collector *collector, void *arg, uint32_t pid, uint32_t tid);
void collector_each_process(struct collector *collector, process_fn *fn, void *arg);

/* One perf event on every online CPU; it is reopened on a CPU that goes offline and returns. */
struct perf_group_spec {
	const char *name; /* What errors and losses call it. */
	/* The clock, and the sample_type bits TID and TIME, are added. */
	struct perf_event_attr attr;
	const char *listed; /* Or NULL; see perf_open_on_cpu(). */
	int program_fd;	    /* A BPF program to run at each overflow, or 0. */
	uint64_t cookie;    /* Its bpf_get_attach_cookie(). */
	bool every_cpu;	    /* Ignore -C. */
	/*
	 * The program writes the records itself, so the ring loses none. What the kernel counts as
	 * lost is then timer ticks that fell inside a BPF program: a tracer's time, not a target's.
	 */
	bool program_takes_all;
	size_t ring_size; /* 0 if no record is ever read. */
	/* Takes a record, whose body follows the header. False leaves it for the next round. */
	bool (*on_record)(struct collector *collector, void *arg, uint32_t cpu,
			  const struct perf_event_header *header, struct bytes body);
	void (*on_lost)(struct collector *collector, void *arg); /* May be NULL. */
	void *arg;
};

/* Call it in start. The collector drains the group, counts its losses, stops and closes it. */
struct tracer_error *collector_open_perf(struct collector *collector,
					 const struct perf_group_spec *spec);
