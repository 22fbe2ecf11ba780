#include "writer/stacks/remote_host.h"

#include "shared/runtime_protocol.h"
#include "symbols/inspection.h"
#include "symbols/packet.h"

#define EXAMINED_LIMIT 16384

static struct remote_host *remote_of(const struct runtime_process *process)
{
	return (struct remote_host *)process->host;
}

static void host_symbols(struct runtime_process *process, const char *glob, export_fn *fn,
			 void *arg)
{
	inspector_exports(remote_of(process)->inspector, process->object, glob, fn, arg);
}

static bool host_read_file(struct runtime_process *process, uint64_t address, void *ret,
			   size_t size)
{
	struct bytes bytes;
	if (!inspector_bytes(remote_of(process)->inspector, process->object, address, size, &bytes))
		return false;
	memcpy(ret, bytes.data, size);
	return true;
}

static void host_set_plan(struct runtime_process *process, const struct runtime_plan *plan)
{
	struct runtime_request request = { now_ns(), RUNTIME_SET_PLAN, process->pid,
					   .plan = *plan };
	int channel = remote_of(process)->channel;
	if (packet_send(channel, &request, sizeof(request), -1))
		remote_reply_await(channel, request.serial);
}

static uint32_t host_find_thread(struct runtime_process *process, uint32_t inner_tid)
{
	struct runtime_request request = { now_ns(), RUNTIME_FIND_THREAD, process->pid, inner_tid };
	int channel = remote_of(process)->channel;
	int answer = packet_send(channel, &request, sizeof(request), -1)
			     ? remote_reply_await(channel, request.serial)
			     : 0;
	return (uint32_t)MAX(answer, 0);
}

static bool host_switch_go_sampling(struct runtime_process *process, uint64_t address, bool on)
{
	struct runtime_request request = { now_ns(),
					   on ? RUNTIME_START_GO_SAMPLING
					      : RUNTIME_STOP_GO_SAMPLING,
					   process->pid, .address = address };
	int channel = remote_of(process)->channel;
	if (packet_send(channel, &request, sizeof(request), -1))
		remote_reply_await(channel, request.serial);
	uint64_t rate;
	return runtime_read(process, address, &rate, sizeof(rate)) && (rate != 0) == on;
}

static int host_open(struct runtime_host *host, const struct object *object)
{
	struct remote_host *remote = (struct remote_host *)host;
	pthread_mutex_lock(&remote->files_lock);
	int fd = remote_finder_open(remote->files, object);
	pthread_mutex_unlock(&remote->files_lock);
	return fd;
}

static void host_name_late(struct runtime_process *process, struct bytes names)
{
	late_names_add(&remote_of(process)->late_names, process->pid, names);
}

static void host_warn(struct runtime_host *host, const char *text)
{
	problems_add(((struct remote_host *)host)->problems, text);
}

void remote_host_init(struct remote_host *remote, struct inspector *inspector,
		      struct problems *problems, struct remote_finder *files, int channel)
{
	remote->host =
		(struct runtime_host){ host_symbols,	 host_read_file,	 host_set_plan,
				       host_open,	 host_name_late,	 host_warn,
				       host_find_thread, host_switch_go_sampling };
	remote->inspector = inspector;
	remote->problems = problems;
	remote->files = files;
	remote->channel = channel;
}

static void examined_forget(struct remote_host *remote)
{
	intern_deinit(&remote->examined);
	vec_deinit(&remote->markers);
}

void remote_host_deinit(struct remote_host *remote)
{
	function_table_clear(&remote->host.functions);
	examined_forget(remote);
	late_names_deinit(&remote->late_names);
}

/* Bit n is for the registry's entry n. */
static uint64_t markers_of(struct remote_host *remote, const struct object *object)
{
	scoped(buf_deinit) struct buf key = { 0 };
	identity_put(&key, object);
	uint32_t id = intern_find(&remote->examined, key.data, key.size);
	if (id && id < remote->markers.count)
		return remote->markers.items[id];
	const char *markers[MARKER_LIMIT];
	size_t count = MIN(registry_size(runtimes), MARKER_LIMIT);
	for (size_t i = 0; i < count; i++)
		markers[i] = registry_at(runtimes, i)->marker ?: ".";
	uint64_t found;
	/* A file that cannot be read may yet turn up. */
	if (!count || !inspector_markers(remote->inspector, object, markers, count, &found))
		return 0;
	if (intern_count(&remote->examined) >= EXAMINED_LIMIT)
		examined_forget(remote);
	id = intern_add(&remote->examined, key.data, key.size);
	if (id && vec_ensure(&remote->markers, id + 1))
		remote->markers.items[id] = found;
	return found;
}

const struct runtime_ops *remote_host_recognise(struct remote_host *remote,
						const struct object *object)
{
	bool generated = path_is_anonymous(object->path) || path_is_jitdump(object->path);
	if (!generated && (object->path[0] != '/' || !path_has_file(object->path)))
		return NULL;
	uint64_t markers = generated ? 0 : markers_of(remote, object);
	for (size_t i = 0; i < registry_size(runtimes); i++)
		if (registry_at(runtimes, i)->marker ? markers >> i & 1 : generated)
			return registry_at(runtimes, i);
	return NULL;
}

/* A descriptor, or -errno. */
static int memory_open(struct remote_host *remote, uint32_t pid, uint32_t tid)
{
	struct runtime_request request = { now_ns(), RUNTIME_OPEN_MEMORY, pid, tid };
	if (!packet_send(remote->channel, &request, sizeof(request), -1))
		return -EPIPE;
	return remote_reply_await(remote->channel, request.serial);
}

struct runtime_process *remote_host_open(struct remote_host *remote, const struct runtime_ops *ops,
					 uint32_t pid, uint32_t tid, const struct mapping *mapping)
{
	struct runtime_process settings = { ops, &remote->host, mapping->object, .pid = pid,
					    .memory_fd = -1 };
	if (!ops->marker)
		return runtime_process_create(&settings);
	if (!inspector_load_bias(remote->inspector, mapping->object, mapping->start,
				 mapping->end - mapping->start, mapping->offset, &settings.bias))
		return NULL;
	int fd = memory_open(remote, pid, tid);
	settings.memory_fd = MAX(fd, -1);
	struct runtime_process *process = runtime_process_create(&settings);
	/* Of a process that has gone, the file and what BPF sent may be enough. */
	if (!process || fd >= 0 || fd == -ESRCH)
		return process;
	process->status = RUNTIME_REFUSED;
	runtime_warn(process, "native frames only for %s: %s", mapping->object->path,
		     fd == -EACCES
			     ? "its runtime's are in its memory, and you may not attach to it "
			       "(see kernel.yama.ptrace_scope); use sudo"
			     : strerror(-fd));
	return process;
}
