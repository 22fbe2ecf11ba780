/* Writes one thread's records into the recording's user ring. */
#pragma once

#include "target/hooks/heap.h"
#include "wire/heap_records.h"

/* The kernel takes the breakpoint away when the recorder dies. */
static inline bool recorder_lives(const struct hook_session *session)
{
	const volatile uint8_t *code = (const void *)session->trap;
	return !session->trap_is_probed || *code != session->ring->trap[0];
}

/* Gives the thread a token, and has BPF tell the writer whose it is. */
void send_hello(struct heap_thread *thread);
void send_alloc(struct heap_thread *thread, const void *block, size_t size, struct heap_call call);
/* A plain free has no `began`. */
void send_free(struct heap_thread *thread, struct heap_resize freed);
