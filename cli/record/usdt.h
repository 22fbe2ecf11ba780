/* record -e usdt:PROVIDER:NAME. */
#pragma once

#include "record/plugin.h"

/* Moves the static probes among the patterns of --call to -e, checks them, and offers the files. */
struct tracer_error *usdt_prepare(struct record_session *session);
