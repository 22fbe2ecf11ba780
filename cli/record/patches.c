/*
 * --call without traps. The collector holds its uprobes back until the client has patched what it
 * can, and says so through a socket, the gate. Then it probes the functions that are left.
 */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "control/sources.h"
#include "inject/command.h"
#include "record/patch_keeper.h"
#include "record/patch_summary.h"
#include "record/plugin.h"
#include "record/progress.h"
#include "record/targets.h"
#include "sys/procfs.h"

#define GATE_TIMEOUT_MS 60000
#define COMPLAINT_LIMIT 3

struct patches {
	struct hook_files files;
	struct patcher patcher;
	struct patch_keeper keeper;
	int gate;
	bool holds_command;
	unsigned complaints;
};

/* Consumes the error. */
static void complain(struct patches *patches, uint32_t pid, struct tracer_error *err)
{
	if (err && tracer_error_errno(err) != ESRCH && patches->complaints++ < COMPLAINT_LIMIT)
		progress_say("Uprobes for pid %u, which cannot be patched: %s.", pid,
			     tracer_error_message(err));
	tracer_error_destroy(err);
}

/* A script has no functions, and a program that gains rights would not gain them while traced. */
static bool command_can_be_held(const char *program)
{
	char magic[SELFMAG];
	struct stat status;
	scoped_fd fd = open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd >= 0 && !fstat(fd, &status) && !(status.st_mode & (S_ISUID | S_ISGID)) &&
	       fgetxattr(fd, "security.capability", NULL, 0) < 0 &&
	       read(fd, magic, SELFMAG) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

/* A stack takes a trap anyway, and an instruction trace must find the code that the file has. */
static bool wants_patches(const struct record_session *session)
{
	const json_t *options = session->options, *events = json_object_get(options, "events");
	return patch_isa_native() && option_given(options, "call") &&
	       !strcmp(option_string(options, "call_method", "auto"), "auto") &&
	       !option_given(options, "stacks") && !events_include(events, "insn") &&
	       !events_include(events, "pt") && !option_given(options, "tid") &&
	       (session->argv ? command_can_be_held(session->program)
			      : option_given(options, "pid"));
}

/* Before the recording begins, so that none of its time goes on this. */
static void running_plan(const json_t *pids, struct patches *patches)
{
	for (size_t i = 0; i < json_array_size(pids); i++) {
		struct inject *inject = NULL;
		tracer_error_destroy(inject_open(
			(uint32_t)json_integer_value(json_array_get(pids, i)), &inject));
		if (inject)
			vec_for_each(inject_maps(inject), mapping)
				patcher_plan(&patches->patcher, inject, mapping, false);
		inject_close(inject);
	}
}

static struct tracer_error *patches_prepare(struct record_session *session, void *state,
					    bool *active)
{
	struct patches *patches = state;
	if (!wants_patches(session))
		return NULL;
	const char *obstacle = patch_isa_native()->hook_obstacle();
	if (obstacle) {
		progress_say("Uprobes for every function: %s.", obstacle);
		return NULL;
	}
	*patches = (struct patches){
		HOOK_FILES_INIT, { &patches->files }, { .keeper.notes = -1, .busy = -1 }, -1
	};
	*active = true;
	const json_t *patterns = json_object_get(session->options, "call");
	for (size_t i = 0; i < json_array_size(patterns); i++)
		TRY(call_selector_add(&patches->patcher.selector,
				      json_string_value(json_array_get(patterns, i))));
	patches->patcher.selector.checked = true;
	running_plan(json_object_get(session->options, "pid"), patches);
	TRY(hook_files_create(&patches->files));
	TRY(message_add_fd(&session->request, "call_ring", patches->files.ring));
	TRY(message_add_fd(&session->request, "call_trap", patches->files.trap));
	TRY(keeper_prepare(&patches->keeper.keeper, session));
	return message_add_socket(&session->request, "call_gate", &patches->gate);
}

/* The patches start to record only once the uprobes are in too. */
static void gate_open(struct patches *patches)
{
	char answer;
	patch_keeper_release(&patches->keeper);
	if (send(patches->gate, "", 1, MSG_NOSIGNAL) == 1)
		TEMP_FAILURE_RETRY(
			poll(&(struct pollfd){ patches->gate, POLLIN }, 1, GATE_TIMEOUT_MS));
	/* Unless the recording has ended meanwhile. */
	if (recv(patches->gate, &answer, 1, MSG_DONTWAIT))
		hook_files_open(&patches->files);
	patch_summary_say(&patches->patcher);
}

static void process_patch(struct patches *patches, uint32_t pid,
			  struct tracer_error *(*open_fn)(uint32_t, struct inject **))
{
	struct inject *inject = NULL;
	patch_keeper_tell(&patches->keeper, pid);
	complain(patches, pid, open_fn(pid, &inject) ?: patcher_attach(&patches->patcher, inject));
	inject_close(inject);
}

static struct tracer_error *running_patch(void *patches, uint32_t pid)
{
	process_patch(patches, pid, inject_open);
	return NULL;
}

static struct tracer_error *patches_started(struct record_session *session, void *state)
{
	struct patches *patches = state;
	TRY(patch_keeper_start(&patches->keeper, &patches->files, patches->gate));
	if (session->argv) {
		struct tracer_error *err = command_seize((uint32_t)session->child);
		patches->holds_command = !err;
		complain(patches, (uint32_t)session->child, err);
	} else {
		TRY(targets_for_each(session->options, procfs_self(), running_patch, patches));
	}
	if (!patches->holds_command)
		gate_open(patches);
	return NULL;
}

/*
 * Looks at a command that has just been executed, and says whether to let glibc's loader map the
 * libraries first. Not if the loader's own functions are chosen; nor if the program runs others,
 * whose calls of a patched library are seen only late.
 */
static bool awaits_libraries(struct patches *patches, uint32_t pid)
{
	struct inject *inject = NULL;
	bool has_loader = false, is_better_now = false;
	tracer_error_destroy(command_open(pid, &inject));
	if (!inject)
		return false;
	vec_for_each(inject_maps(inject), mapping) {
		bool is_loader = strstr(mapping->path, "/ld-linux");
		const struct planned_file *file =
			patcher_plan(&patches->patcher, inject, mapping, !is_loader);
		has_loader |= is_loader;
		if (file && !strstr(mapping->path, "/ld-"))
			patches->patcher.expects_handlers |= file->plan.may_handle_signals;
		if (file)
			is_better_now |=
				is_loader ? file->plan.functions.count : file->plan.runs_programs;
	}
	inject_close(inject);
	return has_loader && !is_better_now;
}

/* The loader sets the first thread up between mapping the libraries and running any of them. */
static void patches_released(struct record_session *session, void *state)
{
	struct patches *patches = state;
	uint32_t pid = (uint32_t)session->child;
	if (!patches->holds_command)
		return;
	struct tracer_error *err = command_run_past(pid, SYS_execve);
	if (!err && awaits_libraries(patches, pid))
		err = command_run_past(pid, SYS_set_tid_address);
	if (!err)
		process_patch(patches, pid, command_open);
	complain(patches, pid, err);
	gate_open(patches);
	command_release(pid);
}

static void patches_deinit(struct record_session *session, void *state)
{
	struct patches *patches = state;
	if (!option_given(session->options, "detach")) {
		shutdown(patches->gate, SHUT_RDWR);
		if (!patch_keeper_wait(&patches->keeper))
			cli_warn("a process could not be stopped, and keeps its patches; they do "
				 "nothing, and the next --call takes them out");
	}
	patch_keeper_release(&patches->keeper);
	close_if_open(&patches->keeper.keeper.notes);
	close_if_open(&patches->gate);
	patcher_deinit(&patches->patcher);
	hook_files_deinit(&patches->files);
}

static const struct record_plugin patches_plugin = {
	.name = "patches",
	.state_size = sizeof(struct patches),
	.prepare = patches_prepare,
	.started = patches_started,
	.released = patches_released,
	.deinit = patches_deinit,
};
REGISTER(record_plugins, patches_plugin);
