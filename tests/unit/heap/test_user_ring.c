#include <sys/mman.h>
#include <sys/wait.h>

#include "base/util.h"
#include "insn/exact/ring_producer.h"
#include "sys/user_ring.h"
#include "tests/unit/unit.h"

#define PRODUCERS 4
#define RECORDS 5000

static const struct user_ring_shape shape = { .shard_count = 2,
					      .shard_size = 4096,
					      .record_limit = 256 };

struct tally {
	uint64_t count, sum;
};

static struct user_ring_producer ring_open(struct user_ring_reader *reader, uint64_t patience_ns)
{
	scoped_fd fd = -1;
	ck_assert_ok(user_ring_create(shape, &fd));
	ck_assert_ok(user_ring_reader_init(reader, fd));
	ck_assert_int_lt(ftruncate(fd, 0), 0);
	void *ring = mmap(NULL, user_ring_size(&shape), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return (struct user_ring_producer){ ring, (uint32_t)getpid(), 0, patience_ns };
}

/* Its size varies with the number, which fills it. */
static bool send_number(struct user_ring_producer *producer, uint64_t number)
{
	uint32_t words = 1 + number % 20, size = (uint32_t)sizeof(struct record) + 8 * words;
	struct record *record = user_ring_begin(producer, size);
	if (!record)
		return false;
	*record = (struct record){ .time = number, .size = size };
	for (uint32_t i = 0; i < words; i++)
		((uint64_t *)(record + 1))[i] = number;
	user_ring_commit(producer, record);
	return true;
}

static bool take_number(void *arg, uint32_t shard, struct record *record)
{
	struct tally *tally = arg;
	tally->count++;
	tally->sum += ((uint64_t *)record)[record->size / 8 - 1];
	return true;
}

START_TEST(waiting_producers_lose_nothing)
{
	struct user_ring_reader reader;
	struct user_ring_producer producer = ring_open(&reader, 60 * SEC);
	for (int i = 0; i < PRODUCERS; i++) {
		if (fork())
			continue;
		producer.tid = (uint32_t)getpid();
		for (uint64_t number = 1; number <= RECORDS; number++)
			send_number(&producer, number);
		_exit(0);
	}
	struct tally tally = { 0 };
	for (bool running = true; running; usleep(100)) {
		running = waitpid(-1, NULL, WNOHANG) >= 0;
		ck_assert_uint_eq(user_ring_read(&reader, take_number, &tally), 0);
	}
	ck_assert_uint_eq(tally.count, (uint64_t)PRODUCERS * RECORDS);
	ck_assert_uint_eq(tally.sum, (uint64_t)PRODUCERS * RECORDS * (RECORDS + 1) / 2);
	user_ring_reader_deinit(&reader);
}
END_TEST

START_TEST(what_does_not_fit_is_counted)
{
	/* One never waits; the other waits once for a reader that does not read. */
	for (uint64_t patience = 0; patience <= MSEC; patience += MSEC) {
		struct user_ring_reader reader;
		struct user_ring_producer producer = ring_open(&reader, patience);
		struct tally tally = { 0 };
		for (uint64_t number = 0; number < RECORDS; number++)
			send_number(&producer, number);
		uint64_t lost = user_ring_read(&reader, take_number, &tally);
		ck_assert(lost && tally.count && lost + tally.count == RECORDS);
		ck_assert(send_number(&producer, 1));
		user_ring_reader_deinit(&reader);
	}
}
END_TEST

static uint32_t dead_pid(void)
{
	pid_t pid = fork();
	if (!pid)
		_exit(0);
	return (uint32_t)waitpid(pid, NULL, 0);
}

START_TEST(nobody_waits_for_the_dead)
{
	struct user_ring_reader reader;
	struct user_ring_producer producer = ring_open(&reader, UINT64_MAX);
	producer.ring->shards[0].owner = producer.ring->shards[1].owner = dead_pid();
	ck_assert(send_number(&producer, 1));

	producer.ring->reader_pid = dead_pid();
	while (send_number(&producer, 1))
		;
	ck_assert_uint_eq(producer.ring->lost, 1);
	user_ring_reader_deinit(&reader);
	ck_assert(user_ring_closed(producer.ring));
}
END_TEST

START_TEST(a_scribbled_ring_is_a_loss)
{
	struct user_ring_reader reader;
	struct user_ring *ring = ring_open(&reader, 0).ring;
	struct tally tally = { 0 };
	uint64_t random = 1, lost = 0;
	for (int round = 0; round < 500; round++) {
		for (uint32_t *word = (void *)ring;
		     (char *)word < (char *)ring + user_ring_size(&shape); word++)
			*word = (uint32_t)unit_random(&random) % 40 * 8;
		ring->shards[0].head = reader.tails[0] + unit_random(&random) % 8192;
		ring->lost = 0;
		lost += user_ring_read(&reader, take_number, &tally);
	}
	ck_assert(lost >= 500 && tally.count);
	user_ring_reader_deinit(&reader);

	scoped_fd unsealed = memfd_create("unsealed", 0);
	ck_assert_fails(user_ring_reader_init(&reader, unsealed), "not one of this version");
}
END_TEST

UNIT_MAIN(waiting_producers_lose_nothing, what_does_not_fit_is_counted, nobody_waits_for_the_dead,
	  a_scribbled_ring_is_a_loss)
