/* The static probes (USDT) that a file declares, and how -e names them. */
#pragma once

#include "symbols/elf_file.h"
#include "wire/usdt_records.h"

#define USDT_NAME_SIZE 160

struct usdt_argument {
	union usdt_place place;
	uint8_t size; /* 0 if it is somewhere that cannot be read. */
	uint8_t is_signed;
};

/* One place in the code. A name can have several. */
struct usdt_site {
	char name[USDT_NAME_SIZE];  /* "usdt:PROVIDER:NAME" */
	uint64_t offset, semaphore; /* In the file. The latter is 0 if there is none. */
	uint32_t argument_count;
	struct usdt_argument arguments[USDT_ARGUMENT_LIMIT];
};

typedef VEC(struct usdt_site) usdt_sites;

/* Appends a file's. One that is no ELF file of this machine has none. */
struct tracer_error *usdt_sites_read(int fd, usdt_sites *sites);

/* usdt:PROVIDER:NAME[/strN[:LENGTH]]... */
struct usdt_pattern {
	char glob[USDT_NAME_SIZE];
	uint8_t string_count, strings[USDT_STRING_LIMIT]; /* As in union usdt_cookie. */
};

struct tracer_error *usdt_pattern_parse(const char *text, struct usdt_pattern *ret);
