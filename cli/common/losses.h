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
/* Call it once the reader has its filter: what was thinned before the window no longer counts. */
void losses_narrow(struct losses *losses, bool is_window);
/* Appends a string for each cause of loss and for each note. */
void losses_describe(struct losses *losses, bool for_export, json_t *sentences);
