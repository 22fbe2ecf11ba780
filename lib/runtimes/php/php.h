/* PHP: what the files of this folder share. */
#pragma once

#include "runtimes/chain/chain.h"
#include "runtimes/php/layout.h"

/* globals is the address of executor_globals. */
void php_write_walk(const struct php_layout *layout, uint64_t globals,
		    struct chain_program *program);
chain_describe_fn php_describe;
