/* Gathers a trace's losses, notes and thinned events as they are read past, and words them. */
#pragma once

#include "common/command.h"
#include "reader/reader.h"

struct losses;

/* Watches the reader from now on. NULL when memory runs out. */
struct losses *losses_create(struct tracer_reader *reader);
void losses_destroy(struct losses *losses); /* Accepts NULL. */
/* Call it when the reader has gone back, so that nothing counts twice. */
void losses_new_pass(struct losses *losses);
/* Appends a string for each cause of loss and for each note. */
void losses_describe(struct losses *losses, json_t *sentences);
