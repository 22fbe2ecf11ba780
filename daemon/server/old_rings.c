/*
 * Rings that have no file of their own, across a restart of the daemon. Each is saved in the state
 * directory as UID-NAME.old.trc, beside what `list` says of it in UID-NAME.old.json, and the next
 * daemon lists it as NAME.old. So NAME is free for the recording that replaces it.
 */
#include <fcntl.h>
#include <glob.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "server/server.h"
#include "server/store.h"

#define FOLDER "@rings" /* No declared recording can have this name. */
#define KEPT_SECONDS (30L * 24 * 60 * 60)

static const char *path_put(char path[PATH_MAX], const struct job *job, const char *ending)
{
	snprintf(path, PATH_MAX, "%s/" FOLDER "/%u-%s%s.%s", job->server->state_dir, job->uid,
		 job->name, job->is_old_ring ? "" : OLD_RING_SUFFIX, ending);
	return path;
}

static void files_delete(const struct job *job)
{
	char path[PATH_MAX];
	unlink(path_put(path, job, "json"));
	unlink(path_put(path, job, "trc"));
}

/* The description comes last, so a ring that has one is whole. */
static struct tracer_error *files_write(const struct job *job)
{
	scoped(store_close) struct store store = { .fd = -1 };
	TRY(store_open(job->server->state_dir, FOLDER, &store));
	files_delete(job);
	char path[PATH_MAX];
	scoped_fd fd = open(path_put(path, job, "trc"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	ssize_t copied = fd < 0 ? -1 : 1;
	for (off_t at = 0; copied > 0;)
		copied = sendfile(fd, job->trace_fd, &at, GIB);
	if (copied < 0 || fsync(fd) < 0)
		return tracer_error_create(errno, "write %s", path);
	json_auto_t *description =
		json_pack("{s:s+, s:I, s:I, s:O, s:O}", "name", job->name, OLD_RING_SUFFIX, "uid",
			  (json_int_t)job->uid, "saved", (json_int_t)time(NULL), "options",
			  job->options, "outcome", job->outcome);
	if (json_dump_file(description, path_put(path, job, "json"), 0) < 0)
		return tracer_error_create(errno, "write %s", path);
	return NULL;
}

void old_ring_save(struct job *job)
{
	if (job->trace_fd < 0 || job->declaration || job->is_old_ring)
		return;
	struct tracer_error *err = files_write(job);
	if (!err)
		return;
	files_delete(job);
	server_log_error(
		tracer_error_wrap(err, "the ring %s of uid %u is lost", job->name, job->uid));
}

void old_ring_delete(const struct job *job)
{
	if (job->is_old_ring)
		files_delete(job);
}

static struct tracer_error *old_ring_list(struct server *server, const char *description_path)
{
	json_auto_t *description = json_load_file(description_path, 0, NULL);
	const char *name;
	json_int_t uid, saved;
	json_t *options, *outcome;
	if (json_unpack(description, "{s:s, s:I, s:I, s:o, s:o}", "name", &name, "uid", &uid,
			"saved", &saved, "options", &options, "outcome", &outcome) < 0)
		return tracer_error_create(-EBADMSG, "%s is damaged, so its ring is not listed",
					   description_path);
	struct job *job = job_create(server, name, (uid_t)uid, options);
	if (!job)
		return tracer_error_nomem();
	job->is_old_ring = true;
	job->state = JOB_FINISHED;
	job->outcome = json_incref(outcome);
	char path[PATH_MAX];
	job->trace_fd = open(path_put(path, job, "trc"), O_RDONLY | O_CLOEXEC);
	struct tracer_error *err =
		job->trace_fd < 0 ? tracer_error_create(errno, "open %s", path) : NULL;
	if (err ? tracer_error_errno(err) == ENOENT : time(NULL) - saved > KEPT_SECONDS) {
		server_log(LOG_INFO, "forgetting the ring %s of uid %u", job->name, job->uid);
		old_ring_delete(job);
		close_if_open(&job->trace_fd);
	}
	if (job->trace_fd < 0)
		job_forget(job);
	return err;
}

void old_rings_list(struct server *server)
{
	char pattern[PATH_MAX];
	snprintf(pattern, sizeof(pattern), "%s/" FOLDER "/*.json", server->state_dir);
	glob_t found = { 0 };
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		server_log_error(old_ring_list(server, found.gl_pathv[i]));
	globfree(&found);
}
