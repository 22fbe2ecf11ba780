/* Perf events that are open on every CPU. */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "collector/bpf_options.h"
#include "collector/state.h"

static void member_close(struct perf_member *member)
{
	close_if_open(&member->link);
	perf_ring_close(&member->ring);
	close_if_open(&member->leader);
	member->lost = member->enabled_ns = member->running_ns = 0;
}

/* The kernel lowers this limit by itself whenever samples take too long. */
static unsigned long long sample_rate_limit(void)
{
	scoped(buf_deinit) struct buf text = { 0 };
	struct tracer_error *err =
		read_file_at(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", KIB, &text);
	tracer_error_destroy(err);
	return err ? ULLONG_MAX : strtoull((const char *)text.data, NULL, 10);
}

static struct tracer_error *open_error(const struct perf_group_spec *spec, uint32_t cpu, int errnum)
{
	unsigned long long limit = sample_rate_limit();
	if (errnum == EINVAL && spec->attr.freq && spec->attr.sample_freq > limit)
		return tracer_error_create(-EINVAL,
					   "the kernel samples %s at no more than %llu Hz: lower "
					   "-F, or raise kernel.perf_event_max_sample_rate",
					   spec->name, limit);
	if (errnum == ENOENT)
		return tracer_error_create(-ENOENT, "CPU %u cannot count %s: choose others with -C",
					   cpu, spec->name);
	return tracer_error_create(errnum, "open %s on CPU %u", spec->name, cpu);
}

static struct tracer_error *member_open(struct collector *collector, struct perf_group *group,
					uint32_t cpu)
{
	struct perf_group_spec *spec = &group->spec;
	struct perf_member *member = &group->members[cpu];
	if (!collector->online[cpu] || !(spec->every_cpu || collector->chosen[cpu]))
		return NULL;
	member->ring.fd = perf_open_on_cpu(spec->attr, spec->listed, cpu, &member->leader);
	if (member->ring.fd < 0)
		return open_error(spec, cpu, errno);
	if (spec->ring_size) {
		TRY(perf_ring_map(&member->ring, spec->ring_size));
		TRY(collector_watch(collector, member->ring.fd));
	}
	if (spec->program_fd) {
		BPF_OPTIONS(bpf_link_create_opts, options);
		options.perf_event.bpf_cookie = spec->cookie;
		member->link = bpf_link_create(spec->program_fd, member->ring.fd, BPF_PERF_EVENT,
					       &options);
		if (member->link < 0)
			return tracer_error_create(errno, "filter %s", spec->name);
	}
	if (ioctl(member->ring.fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return tracer_error_create(errno, "enable %s on CPU %u", spec->name, cpu);
	return NULL;
}

static void group_close(struct collector *collector, struct perf_group *group)
{
	for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++)
		member_close(&group->members[cpu]);
	free(group->members);
}

struct tracer_error *collector_open_perf(struct collector *collector,
					 const struct perf_group_spec *spec)
{
	struct perf_group group = { *spec, calloc(collector->cpu_count, sizeof(*group.members)) };
	if (!group.members ||
	    !vec_reserve(&collector->perf_groups, collector->perf_groups.count + 1)) {
		free(group.members);
		return tracer_error_nomem();
	}
	for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++)
		group.members[cpu] =
			(struct perf_member){ .ring.fd = -1, .link = -1, .leader = -1 };
	struct perf_event_attr *attr = &group.spec.attr;
	attr->disabled = 1;
	attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
	attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attr->read_format =
		PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST;
	if (spec->ring_size && !attr->wakeup_watermark) {
		attr->watermark = 1;
		attr->wakeup_watermark = (uint32_t)(spec->ring_size / 4);
	}
	for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++) {
		struct tracer_error *err = member_open(collector, &group, cpu);
		if (err) {
			group_close(collector, &group);
			return err;
		}
	}
	collector->perf_groups.items[collector->perf_groups.count++] = group;
	return NULL;
}

struct member_totals {
	uint64_t count, enabled_ns, running_ns, lost;
};

static bool member_read(const struct perf_member *member, struct member_totals *ret)
{
	return member->ring.fd >= 0 && read(member->ring.fd, ret, sizeof(*ret)) == sizeof(*ret);
}

/*
 * The kernel writes a LOST record only before the next record that fits, so the last losses would
 * go unseen: its running total is asked for instead.
 */
static void count_losses(struct collector *collector, struct perf_group *group,
			 struct perf_member *member)
{
	struct member_totals totals;
	if (!member->ring.page || group->spec.program_takes_all || !member_read(member, &totals) ||
	    totals.lost <= member->lost)
		return;
	collector_lost(collector, group->spec.name, BUFFER_FULL_CURE, totals.lost - member->lost);
	member->lost = totals.lost;
	if (group->spec.on_lost)
		group->spec.on_lost(collector, group->spec.arg);
}

struct reading {
	struct collector *collector;
	struct perf_group *group;
	uint32_t cpu;
	bool saw_loss;
};

static bool take_record(void *arg, const struct perf_event_header *header, struct bytes body)
{
	struct reading *reading = arg;
	struct perf_group_spec *spec = &reading->group->spec;
	if (header->type != PERF_RECORD_LOST)
		return spec->on_record(reading->collector, spec->arg, reading->cpu, header, body);
	reading->saw_loss = true;
	return true;
}

static bool member_drain(struct collector *collector, struct perf_group *group, uint32_t cpu)
{
	struct perf_ring *ring = &group->members[cpu].ring;
	if (!ring->page)
		return true;
	struct reading reading = { collector, group, cpu };
	bool crowded = ring->head - ring->page->data_tail > ring->page->data_size / 2;
	bool emptied = perf_ring_read(ring, take_record, &reading);
	if (crowded || reading.saw_loss)
		count_losses(collector, group, &group->members[cpu]);
	return emptied;
}

/* Says for how much of the time since the last call a hardware counter was really counting. */
static void group_tell_share(struct collector *collector, struct perf_group *group, uint64_t now)
{
	struct bytes name = bytes_of_string(group->spec.name);
	struct tracer_event event = { .time = MIN(now, collector->stop_time),
				      .kind = EVENT_multiplexing,
				      .cpu = TRACER_NO_CPU,
				      .heap = name.data,
				      .multiplexing.event = field_span(0, name.size) };
	for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++) {
		struct perf_member *member = &group->members[cpu];
		struct member_totals totals;
		if (!member_read(member, &totals))
			continue;
		event.multiplexing.enabled_ns += totals.enabled_ns - member->enabled_ns;
		event.multiplexing.running_ns += totals.running_ns - member->running_ns;
		member->enabled_ns = totals.enabled_ns;
		member->running_ns = totals.running_ns;
	}
	collector_emit(collector, &event, false);
	group->share_time = now;
}

static bool group_needs_hardware(const struct perf_group *group)
{
	return group->spec.program_takes_all && group->spec.attr.type != PERF_TYPE_SOFTWARE;
}

void perf_groups_look(struct collector *collector)
{
	vec_for_each(&collector->perf_groups, group)
		for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++)
			perf_ring_look(&group->members[cpu].ring);
}

bool perf_groups_drain(struct collector *collector)
{
	bool emptied = true;
	vec_for_each(&collector->perf_groups, group) {
		for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++)
			emptied &= member_drain(collector, group, cpu);
		if (group_needs_hardware(group) && now_ns() - group->share_time >= SEC)
			group_tell_share(collector, group, now_ns());
	}
	return emptied;
}

void perf_groups_reopen(struct collector *collector, uint32_t cpu)
{
	vec_for_each(&collector->perf_groups, group) {
		struct perf_member *member = &group->members[cpu];
		perf_ring_look(&member->ring);
		member_drain(collector, group, cpu);
		count_losses(collector, group, member);
		member_close(member);
		struct tracer_error *err = member_open(collector, group, cpu);
		if (err)
			collector_warn(collector, "%s", tracer_error_message(err));
		tracer_error_destroy(err);
		/* It missed what happened between the CPU's return and now. */
		if (group->spec.on_lost)
			group->spec.on_lost(collector, group->spec.arg);
	}
}

void perf_groups_stop(struct collector *collector)
{
	vec_for_each(&collector->perf_groups, group) {
		for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++) {
			struct perf_member *member = &group->members[cpu];
			if (member->ring.fd >= 0)
				ioctl(member->ring.fd, PERF_EVENT_IOC_DISABLE, 0);
			count_losses(collector, group, member);
		}
		if (group_needs_hardware(group))
			group_tell_share(collector, group, now_ns());
	}
}

void perf_groups_close(struct collector *collector)
{
	vec_for_each(&collector->perf_groups, group)
		group_close(collector, group);
	vec_deinit(&collector->perf_groups);
}
