/* A CPU's ring, written by threads that preempt one another in the middle of their probes. */
#include "collector/cpu_drain.h"
#include "tests/unit/unit.h"
#include "wire/call_records.h"

#define RING_SIZE MIB
#define SECRET 0x5ec7e75ec7e75ec7
#define THREAD_COUNT 4
#define STEPS 4000

enum step {
	STEP_HOLD,
	STEP_STACK,
	STEP_CALL,
	STEP_RELEASE,
	STEP_COUNT
};

struct thread {
	enum step next;
	struct ring_slot *hold;
	uint64_t hold_position, time;
};

struct cpu {
	struct bpf_ring ring;
	struct thread threads[THREAD_COUNT];
	/* By the time of a hit, the position in the ring that its call ends at; or 0. */
	uint64_t call_ends[STEPS + 1];
	uint64_t now;
};

#define SLOT_SIZE (sizeof(uint64_t) + sizeof(struct raw_stack_hold))

static struct ring_slot *slot_reserve(struct cpu *cpu, unsigned kind, uint64_t time)
{
	struct ring_header *header = cpu->ring.header;
	struct ring_slot *slot = (void *)((char *)(header + 1) + header->head);
	slot->record = (struct record){ .time = time, .kind = kind, .size = sizeof(slot->record) };
	header->head += SLOT_SIZE;
	return slot;
}

static void record_write(struct cpu *cpu, unsigned kind, uint64_t time)
{
	uint64_t position = cpu->ring.header->head;
	slot_reserve(cpu, kind, time)->commit = ring_commit_word(SECRET, position, SLOT_SIZE);
}

/* As on_call_site does. */
static void thread_step(struct cpu *cpu, struct thread *thread)
{
	const struct ring_header *header = cpu->ring.header;
	cpu->now++;
	switch (thread->next) {
	case STEP_HOLD:
		thread->time = cpu->now;
		thread->hold_position = header->head;
		thread->hold = slot_reserve(cpu, RAW_STACK_HOLD, thread->time);
		cpu->call_ends[thread->time] = UINT64_MAX;
		break;
	case STEP_STACK:
		record_write(cpu, RAW_STACK_REGS, thread->time);
		break;
	case STEP_CALL:
		record_write(cpu, RAW_CALL, thread->time);
		cpu->call_ends[thread->time] = header->head;
		break;
	default:
		((struct raw_stack_hold *)&thread->hold->record)->end = header->head;
		thread->hold->record.size = 0;
		thread->hold->commit = ring_commit_word(SECRET, thread->hold_position, SLOT_SIZE);
	}
	thread->next = (thread->next + 1) % STEP_COUNT;
}

static uint64_t oldest_unread_call(const struct cpu *cpu)
{
	for (uint64_t time = 1; time <= cpu->now; time++)
		if (cpu->call_ends[time] > cpu->ring.header->tail)
			return time;
	return UINT64_MAX;
}

START_TEST(the_horizon_never_passes_a_call_that_is_unread_and_keeps_moving)
{
	scoped(queue_deinit) struct queue queue;
	ck_assert_ok(queue_init(&queue));
	scoped_free struct ring_header *header = calloc(1, sizeof(*header) + RING_SIZE);
	scoped_free struct cpu *cpu = calloc(1, sizeof(*cpu));
	cpu->ring = (struct bpf_ring){ header, RING_SIZE - 1, SECRET };
	scoped(cpu_drain_deinit) struct cpu_drain drain;
	cpu_drain_init(&drain, &cpu->ring, 1, &queue, 1);

	uint64_t seed = 1;
	while (cpu->now < STEPS) {
		uint64_t time = cpu->now, seen_head = header->head;
		do {
			thread_step(cpu, &cpu->threads[unit_random(&seed) % THREAD_COUNT]);
			record_write(cpu, EVENT_switch_out, cpu->now);
		} while (cpu->now < STEPS && unit_random(&seed) % 4);
		/* Those steps came between the collector's look at the head and its reading. */
		uint64_t head = header->head;
		header->head = seen_head;
		cpu_drain_round(&drain);
		header->head = head;
		uint64_t horizon = MIN(time, bpf_ring_horizon(&cpu->ring));
		ck_assert_uint_le(horizon, oldest_unread_call(cpu));
		/* A hit takes 16 steps on average, and some thread is nearly always in one. */
		ck_assert_uint_le(time - horizon, STEPS / 20);
	}
}
END_TEST

UNIT_MAIN(the_horizon_never_passes_a_call_that_is_unread_and_keeps_moving)
