/* Names from ELF files and listings, and what bad ones cost. */
#include <dlfcn.h>
#include <signal.h>

#include "base/io.h"
#include "symbols/demangle.h"
#include "symbols/image.h"
#include "symbols/inspection.h"
#include "symbols/inspector.h"
#include "symbols/listing.h"
#include "symbols/subprocess.h"
#include "tests/unit/unit.h"

START_TEST(names_are_demangled)
{
	static const char *const cases[][2] = {
		{ "_ZN5space3BoxIiE3hotEi", "space::Box<int>::hot" },
		{ "_ZN5space3hotEv.isra.0.cold", "space::hot" },
		{ "_ZdlPv@plt", "operator delete@plt" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
		{ "parse.constprop.3", "parse" },
		{ "main.__part.1", "main" },
		{ "main.part", "main.part" },
		{ "_Z", "_Z" },
		{ ".", "." },
	};
	scoped(buf_deinit) struct buf scratch = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_str_eq(demangle(cases[i][0], &scratch), cases[i][1]);
}
END_TEST

START_TEST(a_name_that_doubles_thirty_times_stays_mangled)
{
	scoped(buf_deinit) struct buf name = { 0 }, scratch = { 0 };
	buf_printf(&name, "_Z1fI1AIiiE");
	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTU"; *id; id++) {
		buf_printf(&name, "S0_IS%c_S%c_E", *id, *id);
		if (*id != '2')
			continue;
		scoped(buf_deinit) struct buf small = { 0 };
		buf_printf(&small, "%sEvv", (char *)name.data);
		ck_assert(strstr(demangle((char *)small.data, &scratch), "A<A<A<int, int>"));
	}
	buf_printf(&name, "Evv");
	ck_assert_str_eq(demangle((char *)name.data, &scratch), (char *)name.data);
}
END_TEST

static const char *listed(const struct listing *listing, uint64_t address)
{
	struct listed_symbol symbol;
	return listing_find(listing, address, &symbol) ? symbol.name : "";
}

START_TEST(a_perf_map_is_followed_as_it_grows)
{
	static const char text[] = "1000 100 old code\nzz\n\n2000\n0xf00 0x180 new\r\n"
				   "ffffffffffffff00 ffff top\n3000 10 unfinished";
	scoped_fd fd = open_bytes(bytes_of_string(""));
	scoped(listing_deinit) struct listing listing = { 0 };
	for (size_t i = 0; text[i]; i++) {
		ck_assert_int_eq(write_all(fd, text + i, 1), 0);
		listing_read_perf_map(&listing, fd);
	}
	ck_assert_str_eq(listed(&listing, 0x107f), "new");
	ck_assert_str_eq(listed(&listing, 0x1080), "old code");
	ck_assert_str_eq(listed(&listing, 0x1100), "");
	ck_assert_str_eq(listed(&listing, 0x3000), "");
	ck_assert_str_eq(listed(&listing, UINT64_MAX - 1), "top");
}
END_TEST

START_TEST(kernel_symbols_end_at_the_next)
{
	scoped_fd fd = open_bytes(bytes_of_string("ffffffffc0000000 t probe\t[module]\n"
						  "ffffffff81000000 T first\n"
						  "ffffffff81000100 t second\n"
						  "ffffffff82000000 D variable\n"));
	scoped(listing_deinit) struct listing listing = { 0 };
	listing_read_kallsyms(&listing, fd);
	ck_assert_str_eq(listed(&listing, 0xffffffff810000ff), "first");
	ck_assert_str_eq(listed(&listing, 0xffffffff81000100), "second");
	ck_assert_str_eq(listed(&listing, 0xffffffff82000000), "");
	ck_assert_str_eq(listed(&listing, 0xffffffffc0000008), "probe");
}
END_TEST

START_TEST(symbols_are_where_the_dynamic_linker_finds_them)
{
	Dl_info libc;
	void *function = dlsym(RTLD_DEFAULT, "getppid");
	ck_assert(dladdr(function, &libc));
	scoped(image_close_pointee) struct image *image = NULL;
	ck_assert_ok(image_open_path(libc.dli_fname, &image));
	size_t position = 0;
	const struct symbol *symbol = image_match(image, "getppi[d]", SYMBOL_FUNCTION, &position);
	ck_assert_uint_eq(symbol->address, (uintptr_t)function - (uintptr_t)libc.dli_fbase);
	ck_assert_ptr_eq(image_symbol_at(image, symbol->address + 1, false), symbol);
	ck_assert_ptr_null(image_match(image, "getppi[d]", SYMBOL_FUNCTION, &position));
	uint64_t offset;
	ck_assert(elf_file_offset(image_binary(image), symbol->address, &offset));
	ck_assert_mem_eq(elf_file_bytes(image_binary(image), offset, 8).data, function, 8);
}
END_TEST

START_TEST(every_truncation_opens_or_fails)
{
	scoped(buf_deinit) struct buf file = { 0 }, rules = { 0 };
	scoped_fd fd = open_own_vdso();
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	ck_assert_ok(read_file_at(-1, path, MIB, &file));
	for (size_t size = file.size; size; size -= MIN(size, 7)) {
		scoped(image_close_pointee) struct image *image = NULL;
		tracer_error_destroy(image_open_bytes((struct bytes){ file.data, size }, &image));
		size_t position = 0;
		bool found = image && image_match(image, "clock_gettime", SYMBOL_CODE, &position);
		ck_assert(found || size < file.size);
		if (image)
			image_rules(image, 2048, &rules);
	}
}
END_TEST

/* Stands for a parser's bug: files with these names take the process down. */
static int treacherous_open(struct finder *finder, const struct object *object)
{
	if (!strcmp(object->path, "/crash"))
		raise(SIGKILL);
	while (!strcmp(object->path, "/spin"))
		__asm__ volatile("" ::: "memory");
	while (!strcmp(object->path, "/block"))
		pause();
	return open_own_vdso();
}

static void note_problem(void *problems, const char *text)
{
	buf_printf(problems, "%s\n", text);
}

static bool can_read(struct inspector *inspector, const char *path, const char *build_id)
{
	struct object *object = object_create(bytes_of_string(path), bytes_of_string(build_id));
	struct bytes rules;
	bool read = inspector_rules(inspector, object, 0, &rules);
	object_put(object);
	return read;
}

START_TEST(a_crash_or_hang_costs_one_file)
{
	scoped(buf_deinit) struct buf problems = { 0 };
	struct finder finder = { .open_object = treacherous_open,
				 .open_path = local_finder()->open_path };
	struct inspector_options options = { .finder = &finder,
					     .cpu_limit_ns = 100 * MSEC,
					     .wait_ns = 1500 * MSEC,
					     .on_problem = note_problem,
					     .arg = &problems };
	scoped(inspector_destroy_pointee) struct inspector *inspector = NULL;
	ck_assert_ok(inspector_create(&options, &inspector));
	const char *const bad[] = { "/crash", "/spin", "/block", "/crash" };
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		ck_assert(!can_read(inspector, bad[i], ""));
		ck_assert(can_read(inspector, "/good", ""));
	}
	ck_assert(!can_read(inspector, "/good", "another build id"));
	ck_assert_str_eq((char *)problems.data,
			 "no names for /crash: reading it crashed or took too long\n"
			 "no names for /spin: reading it crashed or took too long\n"
			 "no names for /block: reading it crashed or took too long\n"
			 "no names for /good: it was replaced by a file with another build id\n");
}
END_TEST

/* Each of its rows is found by running through a quarter of a million instructions first. */
void slow_to_unwind(void);
__asm__(".pushsection .text\n"
	"slow_to_unwind: .cfi_startproc\n"
	".rept 31250; .cfi_escape 0, 0, 0, 0, 0, 0, 0, 0; .endr\n"
	".rept 64; nop; .cfi_adjust_cfa_offset 8; .endr\n"
	".cfi_endproc\n"
	".popsection");

START_TEST(tables_that_are_slow_every_time_are_given_up)
{
	Dl_info self;
	ck_assert(dladdr(slow_to_unwind, &self));
	uint64_t offset = (uintptr_t)slow_to_unwind - (uintptr_t)self.dli_fbase;
	scoped(buf_deinit) struct buf problems = { 0 };
	struct inspector_options options = { .finder = local_finder(),
					     .cpu_limit_ns = 300 * MSEC,
					     .on_problem = note_problem,
					     .arg = &problems };
	scoped(inspector_destroy_pointee) struct inspector *inspector = NULL;
	ck_assert_ok(inspector_create(&options, &inspector));
	struct object *object =
		object_create(bytes_of_string("/proc/self/exe"), bytes_of_string(""));
	struct bytes rules;
	for (int i = 0; i < 200 && inspector_rules(inspector, object, offset, &rules); i++)
		continue;
	object_put(object);
	ck_assert(problems.size && strstr((char *)problems.data, "took too long"));
}
END_TEST

static int open_no_object(struct finder *finder, const struct object *object)
{
	return -EIO;
}

static int open_own_file(struct finder *finder, struct bytes build_id)
{
	return open_regular("/proc/self/exe");
}

START_TEST(a_debug_file_hides_no_missing_binary)
{
	struct image *self, *image = NULL;
	ck_assert_ok(image_open_path("/proc/self/exe", &self));
	struct object *object =
		object_create(bytes_of_string("/gone"), image_binary(self)->build_id);
	struct finder finder = { open_no_object, local_finder()->open_path, open_own_file, false };
	ck_assert_fails(image_open(&finder, object, &image), "Input/output error");
	finder.renames = true;
	ck_assert_ok(image_open(&finder, object, &image));
	image_close(image);
	image_close(self);
	object_put(object);
}
END_TEST

static void echo(void *arg, struct bytes request, struct buf *reply)
{
	buf_put(reply, request.data, request.size);
}

START_TEST(an_idle_reader_exits)
{
	scoped(buf_deinit) struct buf reply = { 0 };
	struct subprocess_spec spec = {
		.serve = echo, .keep_fd = -1, .wait_ns = 30 * SEC, .idle_ns = 300 * MSEC
	};
	struct subprocess worker;
	ck_assert_ok(subprocess_init(&worker, &spec));
	ck_assert(subprocess_call(&worker, bytes_of_string("?"), &reply));
	char byte;
	ck_assert_int_eq(read(worker.fd, &byte, 1), 0);
	subprocess_deinit(&worker);
}
END_TEST

UNIT_MAIN(names_are_demangled, a_name_that_doubles_thirty_times_stays_mangled,
	  a_perf_map_is_followed_as_it_grows, kernel_symbols_end_at_the_next,
	  symbols_are_where_the_dynamic_linker_finds_them, every_truncation_opens_or_fails,
	  a_crash_or_hang_costs_one_file, tables_that_are_slow_every_time_are_given_up,
	  a_debug_file_hides_no_missing_binary, an_idle_reader_exits)
