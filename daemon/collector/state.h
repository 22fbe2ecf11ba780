/* The inside of a collector, for the files of this folder. */
#pragma once

#include "base/map.h"
#include "collector/collector.h"
#include "collector/cpu_drain.h"
#include "collector/perf_ring.h"
#include "shared/queue.h"
#include "wire/settings.h"
#include "writer/launch.h"

struct source {
	const struct source_ops *ops;
	void *state;
	bool active;
};

struct perf_group {
	struct perf_group_spec spec;
	struct perf_member {
		struct perf_ring ring;
		int link, leader;
		uint64_t lost, enabled_ns, running_ns; /* Counted so far. */
	} * members;				       /* By CPU. */
	uint64_t share_time;			       /* Of its last multiplexing event. */
};

struct pending_loss {
	const char *what, *cure;
	uint64_t count;
};

struct ring_allocation {
	pthread_t thread;
	bool is_running;
	int cpu_rings, process_ring; /* Descriptors of maps, or -errno. */
};

struct collector {
	struct recording *recording;
	VEC(struct source) sources;
	int epoll_fd;

	uint32_t cpu_count;
	bool online[CPU_LIMIT], chosen[CPU_LIMIT];
	uint64_t replug_steps, replug_time;
	size_t buffer_size;

	struct loader *loader;
	struct tracer_bpf *bpf;
	struct ring_buffer *doorbell;
	VEC(struct bpf_link *) links;
	struct bpf_ring *cpu_rings, process_ring;
	uint32_t ring_count;
	struct ring_allocation ring_allocation;
	struct cpu_drain cpu_drain;
	uint64_t lost_records[RECORD_KIND_LIMIT], missed_runs; /* Counted so far. */
	VEC(struct perf_group) perf_groups;

	struct map processes; /* By pid: struct followed. */
	struct map threads;   /* From tid to pid. */

	struct queue queue;
	VEC(struct pending_loss) losses;
	uint64_t round_interval;
	uint64_t start_time, watermark;
	uint64_t stop_time;  /* UINT64_MAX until the recording is stopped. */
	uint64_t held_since; /* From when a ring has kept records that the queue has room for. */
	uint64_t published_head, published_time;
	bool stalled; /* A wait for room has timed out, and there has been none since. */

	channel_list channels; /* The writer's ends, until it has started. */
	int writer_fd;
	pid_t writer_pid;
};

#define for_each_active_source(collector, source)   \
	vec_for_each(&(collector)->sources, source) \
		if (source->active)

/* cpus.c */
struct tracer_error *cpus_init(struct collector *collector);
void cpus_follow_hotplug(struct collector *collector, uint64_t now);

/* programs.c */
struct tracer_error *programs_open(struct collector *collector);
struct tracer_error *programs_load(struct collector *collector);
struct tracer_error *programs_mark_targets(struct collector *collector);
void programs_count_missed_runs(struct collector *collector);
void programs_detach(struct collector *collector);

/* bpf_rings.c */
/* The kernel takes long to clear their memory, so a thread has it begin on that. */
struct tracer_error *bpf_rings_allocate(struct collector *collector);
/* Waits for that, and gives the rings to the programs, which are yet to be loaded. */
struct tracer_error *bpf_rings_adopt(struct collector *collector);
struct tracer_error *bpf_rings_map(struct collector *collector);
void bpf_rings_deinit(struct collector *collector);
/* Empties that ring into the queue. False if something stays behind. */
bool process_ring_drain(struct collector *collector);
void bpf_rings_count_losses(struct collector *collector);

/* perf_groups.c */
void perf_groups_look(struct collector *collector);
bool perf_groups_drain(struct collector *collector);
void perf_groups_reopen(struct collector *collector, uint32_t cpu);
void perf_groups_stop(struct collector *collector);
void perf_groups_close(struct collector *collector);

/* targets.c */
/* Follows a process record, and shows it to the sources. */
void targets_observe(struct collector *collector, const struct record *record);
enum disclosure {
	DISCLOSE_YES,
	DISCLOSE_LATER,
	DISCLOSE_NO,
};

/* Whether the client may learn of mappings that have just been read for the process. */
enum disclosure targets_disclosure(const struct collector *collector, uint32_t pid);
void targets_forget_dead(struct collector *collector, uint64_t now);
/* Whether a task that the request names by its id is still followed. */
bool targets_remain(const struct collector *collector);
void targets_deinit(struct collector *collector);

/* send.c. Makes events of what collector_lost() has counted. False if there is no room. */
bool send_losses(struct collector *collector);

/* drain.c */
/* One round. *emptied says whether every ring is now empty. */
struct tracer_error *drain_round(struct collector *collector, bool urgent, bool *emptied);

/* start.c */
struct tracer_error *collector_start(struct collector *collector);
void collector_deinit(struct collector *collector);
