#include "collector/probes/uprobe.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/util.h"
#include "collector/bpf_options.h"

#define KERNEL_ENOTSUPP 524
#define UPROBE_PMU_TYPE "/sys/bus/event_source/devices/uprobe/type"

/* The part of union bpf_attr that Linux 6.6 reads for this link. */
struct multi_attr {
	uint32_t prog_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, ref_ctr_offsets, cookies;
	uint32_t count, on_return, pid, padding;
};

static int multi_link(const struct uprobe_request *request, const char *path)
{
	struct multi_attr attr = {
		.prog_fd = (uint32_t)request->program_fd,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)request->offsets,
		.cookies = (uintptr_t)request->cookies,
		.count = (uint32_t)request->count,
		.on_return = request->on_return,
		.pid = request->pid,
	};
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));
}

bool uprobe_multi_works(void)
{
	if (getenv("TRACER_CLASSIC_UPROBES"))
		return false;
	const struct bpf_insn nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	BPF_OPTIONS(bpf_prog_load_opts, options);
	options.expected_attach_type = ATTACH_UPROBE_MULTI;
	scoped_fd program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing,
					  ARRAY_SIZE(nothing), &options);
	uint64_t offset = 0;
	struct uprobe_request request = { .program_fd = program, .offsets = &offset, .count = 1 };
	/* Only a kernel that knows the link gets as far as refusing a directory. */
	if (program < 0 || multi_link(&request, "/") >= 0 || errno != EBADF)
		return false;
	/* The series that made the filter match threads also began to refuse a negative pid. */
	request.pid = UINT32_MAX;
	return multi_link(&request, "/") < 0 && errno == EINVAL;
}

static uint32_t uprobe_pmu_type(void)
{
	scoped(buf_deinit) struct buf text = { 0 };
	struct tracer_error *err = read_file_at(AT_FDCWD, UPROBE_PMU_TYPE, 64, &text);
	tracer_error_destroy(err);
	return err ? UINT32_MAX : (uint32_t)strtoul((const char *)text.data, NULL, 10);
}

static int classic_link(const struct uprobe_request *request, const char *path)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = uprobe_pmu_type(),
		.config = request->on_return,
		.uprobe_path = (uintptr_t)path,
		.probe_offset = request->offsets[0],
	};
	/* The program runs on every CPU and in all of the process's threads, whatever this says. */
	scoped_fd event = (int)syscall(SYS_perf_event_open, &attr, request->pid ?: UINT32_MAX,
				       request->pid ? -1 : 0, -1, PERF_FLAG_FD_CLOEXEC);
	if (event < 0)
		return -1;
	BPF_OPTIONS(bpf_link_create_opts, options);
	options.perf_event.bpf_cookie = request->cookies[0];
	/* The link holds the event. */
	return bpf_link_create(request->program_fd, event, BPF_PERF_EVENT, &options);
}

static int attach_halves(struct uprobe_request request, uprobe_links *links, size_t *refused)
{
	struct uprobe_request rest = request;
	request.count /= 2;
	rest.count -= request.count;
	rest.offsets += request.count;
	rest.cookies += request.count;
	return uprobe_attach(request, links, refused) ?: uprobe_attach(rest, links, refused);
}

int uprobe_attach(struct uprobe_request request, uprobe_links *links, size_t *refused)
{
	if (!request.count)
		return 0;
	if (!request.multi && request.count > 1)
		return attach_halves(request, links, refused);
	if (!vec_reserve(links, links->count + 1))
		return ENOMEM;

	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", request.file_fd);
	int link = request.multi ? multi_link(&request, path) : classic_link(&request, path);
	if (link >= 0) {
		links->items[links->count++] = link;
		return 0;
	}
	if (errno != KERNEL_ENOTSUPP && errno != EOPNOTSUPP && errno != ENOEXEC)
		return errno;
	/* One instruction that cannot be probed fails its whole link. */
	if (request.count > 1)
		return attach_halves(request, links, refused);
	++*refused;
	return 0;
}
