/*
 * Keeps kernel addresses out of a restricted client's trace. A frame's offset is a serial number,
 * which only the namer here turns back into the address.
 */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "base/vec.h"
#include "format/object.h"

struct kernel_redactor {
	struct namer namer; /* For the encoder. */
	struct namer *inner;
	struct map numbers;   /* By address. */
	pthread_mutex_t lock; /* Guards addresses, which the encoder's thread reads. */
	VEC(uint64_t) addresses;
};

void kernel_redactor_init(struct kernel_redactor *redactor, struct namer *inner);
void kernel_redactor_deinit(struct kernel_redactor *redactor);
/* The address's number, from 1; 0 when memory runs out. */
uint64_t kernel_redactor_hide(struct kernel_redactor *redactor, uint64_t address);
