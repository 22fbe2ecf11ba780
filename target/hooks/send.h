/* Writes one thread's records into one recording's user ring. */
#pragma once

#include "target/hooks/heap.h"
#include "wire/heap_records.h"

struct sender {
	const struct heap_session *session;
	struct user_ring *ring;
	struct heap_thread *thread;
	struct heap_producer *producer;
};

/* Gives the thread a token, and has BPF tell the writer whose it is. */
void send_hello(const struct sender *sender);
void send_alloc(const struct sender *sender, const void *block, size_t size, struct heap_call call);
/* A plain free has no `began`. */
void send_free(const struct sender *sender, struct heap_resize freed);
