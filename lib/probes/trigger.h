/* The rules of --trigger, which client and writer both parse. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define TRIGGER_NAME_SIZE 1024

enum trigger_subject {
	TRIGGER_CALL,
	TRIGGER_SYSCALL,
	TRIGGER_MARK,
	TRIGGER_REQUEST,
};

struct trigger_rule {
	enum trigger_subject subject;
	char name[TRIGGER_NAME_SIZE]; /* A glob; for a call, with its @OBJECT. */
	uint64_t longer_than_ns;      /* 0 fires every time. */
};

/* [call:|syscall:|mark:|request:]NAME[>DURATION]. A bare name is a syscall's if there is one. */
struct tracer_error *trigger_parse(const char *text, struct trigger_rule *ret);
