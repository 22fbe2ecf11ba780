/*
 * The rings that a target writes to, through a whole writer. Whatever is in them, the recording
 * must finish and its trace be intact.
 *
 * The input is items that start with an enum item. A record is its bytes (fuzz_take), and is padded
 * and given its size; a scribble is an offset in the ring (16 bits) and 8 bytes to put there.
 */
#include <sys/mman.h>
#include <sys/socket.h>

#include "fuzz.h"
#include "sys/user_ring.h"
#include "wire/heap_records.h"
#include "wire/insn_records.h"
#include "writer/state.h"

#define RING_SHAPE ((struct user_ring_shape){ 2, 16 * KIB, 4 * KIB })
#define KERNEL_KINDS                                                            \
	(KIND_BIT(EVENT_thread) | KIND_BIT(EVENT_fork) | KIND_BIT(EVENT_exec) | \
	 KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_mapping) | KIND_BIT(EVENT_mark))

enum item {
	ITEM_HEAP,
	ITEM_INSN,
	ITEM_HEAP_SCRIBBLE,
	ITEM_INSN_SCRIBBLE,
	ITEM_KERNEL, /* What BPF reports of the target's doings, its marks and its control calls. */
	ITEM_SEGMENT,
	ITEM_ROUND,
	ITEM_COUNT,
};

static struct cursor input;
static struct user_ring *rings[2];
static int collector_socket;

/* In place of writer/confine.c: the fuzzer must go on opening files. */
struct tracer_error *writer_confine(struct writer *writer)
{
	return NULL;
}

static struct record *record_take(void)
{
	static _Alignas(8) unsigned char room[4 * KIB];
	struct bytes bytes = fuzz_take(&input);
	size_t size = MIN(bytes.size, sizeof(room));
	memset(room, 0, sizeof(room));
	struct record *record = memcpy(room, bytes.data, size);
	record->size = (uint32_t)ALIGN_UP(MAX(size, sizeof(*record)), 8);
	return record;
}

static void ring_put(struct user_ring *ring, const struct record *record)
{
	uint32_t shard = record->cpu % RING_SHAPE.shard_count;
	memcpy((char *)ring + user_ring_offset(&RING_SHAPE, shard, ring->shards[shard].head),
	       record, record->size);
	ring->shards[shard].head += record->size;
}

static void ring_scribble(struct user_ring *ring)
{
	size_t offset = cursor_u16(&input) % (user_ring_size(&RING_SHAPE) - 8);
	cursor_read(&input, 8, (char *)ring + offset);
}

/* The kernel's ids, times and sizes are right, whatever the target does. */
static void kernel_put(struct writer *writer, struct record *record)
{
	bool known = record->kind < EVENT_KIND_LIMIT && KERNEL_KINDS & KIND_BIT(record->kind);
	record->time = (uint32_t)record->time;
	if (record->pid && record->tid &&
	    (known ||
	     (record->kind == RAW_CONTROL && record->size >= sizeof(struct control_record))))
		writer_push(writer, record);
}

/* Plays the items of one round. Registered first, it runs before the modules read their rings. */
static void player_poll(struct writer *writer, void *state)
{
	bool *ended = state;
	while (cursor_left(&input)) {
		enum item item = cursor_u8(&input) % ITEM_COUNT;
		if (item == ITEM_HEAP || item == ITEM_INSN)
			ring_put(rings[item], record_take());
		else if (item == ITEM_HEAP_SCRIBBLE || item == ITEM_INSN_SCRIBBLE)
			ring_scribble(rings[item - ITEM_HEAP_SCRIBBLE]);
		else if (item == ITEM_KERNEL)
			kernel_put(writer, record_take());
		else if (item == ITEM_SEGMENT)
			writer_request_segment(writer);
		else
			break;
	}
	queue_publish(writer->queue, UINT32_MAX);
	if (!cursor_left(&input) && !*ended) {
		*ended = true;
		fuzz_must(message_post(collector_socket, "end", json_pack("{sb}", "whole", true)));
	}
	/* Warnings must not fill the socket. */
	for (char byte; recv(collector_socket, &byte, 1, MSG_DONTWAIT) > 0;)
		continue;
}

static struct tracer_error *player_init(struct writer *writer, void *state, bool *active)
{
	*active = true;
	return NULL;
}

static const struct module_ops player_module = {
	.name = "player",
	.state_size = sizeof(bool),
	.init = player_init,
	.poll = player_poll,
};
REGISTER(modules, player_module);

static struct user_ring *ring_add(struct message *request, const char *name)
{
	scoped_fd fd = -1;
	fuzz_must(user_ring_create(RING_SHAPE, &fd));
	fuzz_must(message_add_fd(request, name, fd));
	void *ring =
		mmap(NULL, user_ring_size(&RING_SHAPE), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	fuzz_require(ring != MAP_FAILED);
	return ring;
}

static void writer_run(struct recording *recording)
{
	int ends[2];
	struct queue queue;
	fuzz_require(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	collector_socket = ends[1];
	fuzz_must(queue_init(&queue));
	fuzz_must(message_post(collector_socket, "begin", json_pack("{si}", "time", 1)));
	struct writer writer = { .recording = recording,
				 .queue = &queue,
				 .channels = &(channel_list){ 0 },
				 .socket = ends[0] };
	fuzz_require(writer_main(&writer) == EXIT_SUCCESS);

	/* What a real writer leaves to its exit. */
	vec_for_each(&writer.modules, module)
		free(module->state);
	vec_deinit(&writer.modules);
	vec_deinit(&writer.watched);
	vec_deinit(&writer.screens.list);
	vec_deinit(&writer.observers.list);
	json_decref(writer.info);
	merge_deinit(&writer.merge);
	file_sink_deinit(&writer.file);
	queue_deinit(&queue);
	close(ends[0]);
	close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	input = (struct cursor){ .data = data, .size = size };
	struct recording recording = { .cgroup_fd = -1, .restricted = true };
	recording.options = json_pack("{s[ss] sb si}", "events", "heap", "insn", "insn_hosted",
				      true, "heap_interval", size % 2 ? 1 : 4096);
	fuzz_must(message_init(&recording.request, "record",
			       json_pack("{so}", "options", recording.options)));
	scoped_fd trace = fuzz_file(bytes_of_string(""));
	fuzz_must(message_add_fd(&recording.request, "output", trace));
	rings[ITEM_HEAP] = ring_add(&recording.request, "heap_ring");
	rings[ITEM_INSN] = ring_add(&recording.request, INSN_RING_NAME);

	writer_run(&recording);
	message_deinit(&recording.request);
	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		munmap(rings[i], user_ring_size(&RING_SHAPE));
	fuzz_read_back(trace);
	return 0;
}
