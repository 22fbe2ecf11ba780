#include "patch/planner.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cursor.h"
#include "base/io.h"
#include "symbols/inspection.h"

#define NOBODY 65534
#define CPU_LIMIT_SECONDS 40
#define ANSWER_SIZE_LIMIT GIB
#define FILE_FD (STDERR_FILENO + 1)
#define ANSWER_FD (STDERR_FILENO + 2)

static void plan_put(struct buf *out, const struct patch_plan *plan)
{
	buf_put_varint(out, plan->is_for_glibc);
	buf_put_varint(out, plan->runs_programs);
	buf_put_varint(out, plan->may_handle_signals);
	vec_for_each(&plan->functions, function) {
		buf_put_varint(out, function->start);
		buf_put_varint(out, function->offset);
		buf_put_varint(out, function->size);
		buf_put_varint(out, function->refusal);
		buf_put_varint(out, function->moves_faulting_code);
		sized_text_put(out, function->name);
		buf_put_sized(out, function->code);
		buf_put_varint(out, function->windows.count);
		vec_for_each(&function->windows, window) {
			buf_put_varint(out, window->address - function->start);
			buf_put_varint(out, window->size);
		}
		buf_put_varint(out, function->sites.count);
		vec_for_each(&function->sites, site) {
			buf_put_varint(out, site->address);
			buf_put_varint(out, site->key);
			buf_put_varint(out, site->stack_offset);
			buf_put_varint(out, site->is_entry);
			buf_put_varint(out, site->is_wanted);
		}
	}
}

static void function_read(struct cursor *cur, struct patch_function *function)
{
	function->start = cursor_varint(cur);
	function->offset = cursor_varint(cur);
	function->size = (uint32_t)cursor_varint(cur);
	function->refusal = (enum patch_refusal)(cursor_varint(cur) % REFUSAL_COUNT);
	function->moves_faulting_code = cursor_varint(cur);
	function->name = sized_text_read(cur);
	function->code = cursor_sized(cur);
	cur->failed |= function->size > function->code.size;
	for (uint64_t left = cursor_varint(cur); left && !cur->failed; left--) {
		uint64_t at = cursor_varint(cur), size = cursor_varint(cur);
		cur->failed |=
			at >= function->size || size > WINDOW_SIZE_LIMIT ||
			at + MAX(size, patch_isa_native()->patch_size) > function->code.size ||
			!vec_push(&function->windows,
				  (struct window){ function->start + at, (uint32_t)size });
	}
	for (uint64_t left = cursor_varint(cur); left && !cur->failed; left--) {
		struct patch_site site = { .address = cursor_varint(cur) };
		site.key = cursor_varint(cur);
		site.stack_offset = (uint32_t)cursor_varint(cur);
		site.is_entry = cursor_varint(cur);
		site.is_wanted = cursor_varint(cur);
		cur->failed |= !vec_push(&function->sites, site);
	}
}

static bool plan_read(struct patch_plan *plan)
{
	struct cursor cur = cursor_of(buf_bytes(&plan->storage));
	plan->is_for_glibc = cursor_varint(&cur);
	plan->runs_programs = cursor_varint(&cur);
	plan->may_handle_signals = cursor_varint(&cur);
	while (cursor_left(&cur) && !cur.failed) {
		if (!vec_ensure(&plan->functions, plan->functions.count + 1))
			return false;
		function_read(&cur, &plan->functions.items[plan->functions.count - 1]);
	}
	return !cur.failed;
}

static bool privileges_drop(void)
{
	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       (geteuid() || (!setgroups(0, NULL) && !setresgid(NOBODY, NOBODY, NOBODY) &&
			      !setresuid(NOBODY, NOBODY, NOBODY)));
}

static _Noreturn void planner_run(struct patch_plan *plan, struct call_selector *selector, int fd,
				  const char *path, int answer_fd)
{
	answer_fd = fcntl(answer_fd, F_DUPFD, ANSWER_FD);
	struct image *image;
	if (dup2(fd, FILE_FD) < 0 || dup2(answer_fd, ANSWER_FD) < 0 ||
	    close_range(ANSWER_FD + 1, ~0U, 0) < 0 || close_range(0, STDERR_FILENO, 0) < 0 ||
	    image_open_fd(FILE_FD, path, &image))
		_exit(EXIT_FAILURE);
	/* A debug file may lie where only the caller can look. */
	if (!elf_file_section_bytes(image_binary(image), ".symtab").size)
		image_debug_file(image);
	setrlimit(RLIMIT_CPU, &(struct rlimit){ CPU_LIMIT_SECONDS, CPU_LIMIT_SECONDS });
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	if (!privileges_drop() || patch_plan_make(plan, selector, image, path))
		_exit(EXIT_FAILURE);
	struct buf answer = { 0 };
	plan_put(&answer, plan);
	_exit(answer.failed || write_all(ANSWER_FD, answer.data, answer.size));
}

static void answer_receive(int fd, struct buf *answer)
{
	while (answer->size < ANSWER_SIZE_LIMIT && buf_reserve(answer, 64 * KIB)) {
		ssize_t size = TEMP_FAILURE_RETRY(
			read(fd, answer->data + answer->size, answer->capacity - answer->size));
		if (size <= 0)
			break;
		answer->size += (size_t)size;
	}
}

struct tracer_error *patch_plan_fetch(struct patch_plan *plan, struct call_selector *selector,
				      int fd, const char *path)
{
	int ends[2], status = -1;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return tracer_error_create(errno, "create a pipe");
	pid_t planner = fork();
	if (!planner)
		planner_run(plan, selector, fd, path, ends[1]);
	close(ends[1]);
	answer_receive(ends[0], &plan->storage);
	close(ends[0]);
	if (planner > 0)
		TEMP_FAILURE_RETRY(waitpid(planner, &status, 0));
	if (!status && plan_read(plan))
		return NULL;
	patch_plan_deinit(plan);
	return tracer_error_create(-EOPNOTSUPP, "%s could not be read", path);
}
