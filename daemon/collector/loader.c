#include "collector/loader.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "base/vec.h"
#include "collector/bpf_options.h"
#include "collector/kernel_types.h"
#include "tracer.skel.h"

#define HELPER_LIMIT 4 /* No more programs than that are long. */
#define LOG_SIZE (16 * MIB - 1)
#define PROGRAM_LICENSE "Dual MIT/GPL"

static const struct section {
	const char *name; /* As libbpf has it: a + stands for a slash and a hook. */
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
	const char *hook_prefix; /* Of the kernel's type that describes the hook's arguments. */
	uint32_t hook_kind, flags;
} sections[] = {
	{ "tp_btf+", BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, "btf_trace_", BTF_KIND_TYPEDEF },
	{ "iter+", BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER, "bpf_iter_", BTF_KIND_FUNC },
	{ "iter.s+", BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER, "bpf_iter_", BTF_KIND_FUNC,
	  BPF_F_SLEEPABLE },
	{ "perf_event", BPF_PROG_TYPE_PERF_EVENT },
	{ "tracepoint", BPF_PROG_TYPE_TRACEPOINT },
	{ "uprobe", BPF_PROG_TYPE_KPROBE },
};

struct job {
	struct bpf_program *program;
	const struct section *section;
	struct bpf_insn *instructions;
	size_t size; /* In instructions. */
	struct bpf_prog_load_opts options;
	bool done;
	int errnum;
};

struct loader {
	struct handler {
		struct loader *loader;
		const struct section *section;
		int id;
	} handlers[ARRAY_SIZE(sections)];
	struct tracer_bpf *bpf;
	struct btf *kernel;
	int excerpt_fd;
	int cast_id; /* Of bpf_rdonly_cast() in the kernel's types, or 0. */

	VEC(struct job) jobs;
	size_t taken, finished;
	pthread_mutex_t lock;
	pthread_cond_t progress;
	pthread_t helpers[HELPER_LIMIT];
	size_t helper_count;
};

static int print_if_debugging(enum libbpf_print_level level, const char *fmt, va_list ap)
{
	return level == LIBBPF_WARN && getenv("TRACER_DEBUG") ? vfprintf(stderr, fmt, ap) : 0;
}

/* See bpf/peek.h. */
static void peeks_prepare(struct loader *loader)
{
	int cast = btf__find_by_name_kind(loader->kernel, "bpf_rdonly_cast", BTF_KIND_FUNC);
	int type = btf__find_by_name_kind(loader->kernel, "__kernel_timespec", BTF_KIND_STRUCT);
	if (cast < 0 || type < 0)
		return;
	loader->cast_id = cast;
	loader->bpf->rodata->peek_type = (uint32_t)type;
}

static void peeks_link(struct job *job, int cast_id)
{
	for (struct bpf_insn *at = job->instructions; at < job->instructions + job->size; at++)
		if (at->code == (BPF_JMP | BPF_CALL) && at->imm == PEEK_CAST_HELPER) {
			at->src_reg = BPF_PSEUDO_KFUNC_CALL;
			at->imm = cast_id;
		}
}

/* libbpf calls this with a relocated program that it is about to load. */
static int job_capture(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
	const struct handler *handler = (void *)cookie; // NOLINT(performance-no-int-to-ptr)
	struct job job = { program, handler->section, .size = bpf_program__insn_cnt(program),
			   .options = *options };
	job.instructions = calloc(job.size, sizeof(*job.instructions));
	if (!job.instructions || !vec_push(&handler->loader->jobs, job)) {
		free(job.instructions);
		return -ENOMEM;
	}
	memcpy(job.instructions, bpf_program__insns(program), job.size * sizeof(*job.instructions));
	if (handler->loader->cast_id)
		peeks_link(&job, handler->loader->cast_id);

	struct bpf_insn stub[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
				   { .code = BPF_JMP | BPF_EXIT } };
	*options = (struct bpf_prog_load_opts){ .sz = options->sz };
	return bpf_program__set_insns(program, stub, ARRAY_SIZE(stub));
}

static int job_verify(struct job *job)
{
	return bpf_prog_load(job->section->type, bpf_program__name(job->program), PROGRAM_LICENSE,
			     job->instructions, job->size, &job->options);
}

static void job_print_log(struct job *job)
{
	scoped_free char *log = job->options.log_buf = calloc(1, LOG_SIZE);
	if (!log)
		return;
	job->options.log_size = LOG_SIZE;
	job->options.log_level = 1;
	fprintf(stderr, "The verifier on %s:\n", bpf_program__name(job->program));
	scoped_fd fd = job_verify(job);
	fprintf(stderr, "%s\n", log);
}

/* Gives an errno. */
static int job_run(struct job *job, const struct btf *kernel)
{
	const struct section *section = job->section;
	job->options.prog_flags |= section->flags;
	if (section->hook_prefix) {
		char name[128];
		snprintf(name, sizeof(name), "%s%s", section->hook_prefix,
			 strchr(bpf_program__section_name(job->program), '/') + 1);
		int id = btf__find_by_name_kind(kernel, name, section->hook_kind);
		if (id < 0)
			return ESRCH;
		job->options.attach_btf_id = (uint32_t)id;
	}
	scoped_fd fd = job_verify(job);
	if (fd < 0 && getenv("TRACER_DEBUG"))
		job_print_log(job);
	if (fd < 0)
		return -fd;
	return dup3(fd, bpf_program__fd(job->program), O_CLOEXEC) < 0 ? errno : 0;
}

static bool job_can_wait(const struct job *job)
{
	return job->section->flags & BPF_F_SLEEPABLE;
}

/* The longest first, so that the threads end together. */
static int job_compare(const void *left, const void *right)
{
	const struct job *a = left, *b = right;
	return job_can_wait(a) - job_can_wait(b) ?: (int)b->size - (int)a->size;
}

static void work_until(struct loader *loader, size_t end)
{
	pthread_mutex_lock(&loader->lock);
	while (loader->taken < end) {
		struct job *job = &loader->jobs.items[loader->taken++];
		pthread_mutex_unlock(&loader->lock);
		job->errnum = job_run(job, loader->kernel);
		free(take_ptr(job->instructions));
		pthread_mutex_lock(&loader->lock);
		job->done = true;
		if (++loader->finished == loader->jobs.count)
			btf__free(take_ptr(loader->kernel));
		pthread_cond_broadcast(&loader->progress);
	}
	pthread_mutex_unlock(&loader->lock);
}

static void *helper_main(void *arg)
{
	struct loader *loader = arg;
	work_until(loader, loader->jobs.count);
	return NULL;
}

static void helpers_start(struct loader *loader)
{
	cpu_set_t cpus;
	int others =
		sched_getaffinity(0, sizeof(cpus), &cpus) ? HELPER_LIMIT : CPU_COUNT(&cpus) - 1;
	while (loader->helper_count < (size_t)MIN(MAX(others, 1), HELPER_LIMIT) &&
	       !pthread_create(&loader->helpers[loader->helper_count], NULL, helper_main, loader))
		loader->helper_count++;
}

struct tracer_error *loader_error(int errnum)
{
	char reason[128];
	libbpf_strerror(errnum, reason, sizeof(reason)); /* It has numbers of its own. */
	if (errnum == EPERM)
		return tracer_error_create(
			-EPERM, "no permission: the kernel refuses BPF to tracerd; run it as root, "
				"outside any container, with kernel lockdown off");
	if (errnum == ENOMEM)
		return tracer_error_create(-ENOMEM, "out of memory for the BPF programs and their "
						    "buffers: a smaller --buffer needs less");
	if (errnum == EMFILE || errnum == ENFILE)
		return tracer_error_create(errnum, "load the BPF programs");
	return tracer_error_create(
		-errnum,
		"this kernel rejects the BPF programs (%s): it must be Linux 6.1 "
		"or later, and not locked down for confidentiality; TRACER_DEBUG=1 for tracerd "
		"shows the details",
		reason);
}

bool loader_has_tracepoint(const struct loader *loader, const char *name)
{
	char type[128];
	snprintf(type, sizeof(type), "btf_trace_%s", name);
	return btf__find_by_name_kind(loader->kernel, type, BTF_KIND_TYPEDEF) > 0;
}

struct tracer_error *loader_prepare(struct loader *loader)
{
	peeks_prepare(loader);
	return kernel_types_excerpt(loader->kernel, bpf_object__btf(loader->bpf->obj),
				    loader->excerpt_fd);
}

struct tracer_error *loader_load(struct loader *loader)
{
	if (tracer_bpf__load(loader->bpf))
		return loader_error(errno);
	/* libbpf leaves the variables out, without a word, if its probe for them fails. */
	if (!loader->bpf->bss)
		return loader_error(ENOMEM);
	close_if_open(&loader->excerpt_fd);

	vec_sort(&loader->jobs, job_compare);
	size_t urgent = 0;
	vec_for_each(&loader->jobs, job)
		urgent += !job_can_wait(job);
	helpers_start(loader);
	work_until(loader, loader->helper_count ? urgent : loader->jobs.count);
	for (size_t i = 0; i < urgent; i++)
		TRY(loader_await(loader, loader->jobs.items[i].program));
	return NULL;
}

static struct job *job_of(const struct loader *loader, const struct bpf_program *program)
{
	vec_for_each(&loader->jobs, job)
		if (job->program == program)
			return job;
	return NULL;
}

bool loader_is_done(struct loader *loader, const struct bpf_program *program)
{
	const struct job *job = job_of(loader, program);
	pthread_mutex_lock(&loader->lock);
	bool done = !job || job->done;
	pthread_mutex_unlock(&loader->lock);
	return done;
}

struct tracer_error *loader_await(struct loader *loader, const struct bpf_program *program)
{
	const struct job *job = job_of(loader, program);
	pthread_mutex_lock(&loader->lock);
	while (job && !job->done)
		pthread_cond_wait(&loader->progress, &loader->lock);
	pthread_mutex_unlock(&loader->lock);
	return job && job->errnum ? loader_error(job->errnum) : NULL;
}

static struct tracer_error *skeleton_open(struct loader *loader)
{
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct handler *handler = &loader->handlers[i];
		BPF_OPTIONS(libbpf_prog_handler_opts, options);
		options.cookie = (long)handler;
		options.prog_prepare_load_fn = job_capture;
		/* A stub of this type needs nothing of the kernel's BTF. */
		int id = libbpf_register_prog_handler(sections[i].name, BPF_PROG_TYPE_SOCKET_FILTER,
						      sections[i].attach_type, &options);
		if (id < 0)
			return tracer_error_nomem();
		*handler = (struct handler){ loader, &sections[i], id };
	}
	TRY(kernel_types_load(&loader->kernel));
	loader->excerpt_fd = memfd_create("kernel-types", MFD_CLOEXEC);
	if (loader->excerpt_fd < 0)
		return tracer_error_create(errno, "make room for the kernel's types");
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", loader->excerpt_fd);
	BPF_OPTIONS(bpf_object_open_opts, options);
	options.btf_custom_path = path;
	libbpf_set_print(print_if_debugging);
	loader->bpf = tracer_bpf__open_opts(&options);
	if (loader->bpf)
		return NULL;
	/* They are our own, so libelf fails on them only for lack of memory. */
	return tracer_error_create(errno < __LIBBPF_ERRNO__START ? errno : ENOMEM,
				   "open the BPF programs");
}

struct tracer_error *loader_create(struct loader **ret)
{
	struct loader *loader = malloc(sizeof(*loader));
	if (!loader)
		return tracer_error_nomem();
	*loader = (struct loader){ .excerpt_fd = -1,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .progress = PTHREAD_COND_INITIALIZER };
	struct tracer_error *err = skeleton_open(loader);
	if (err)
		loader_destroy(loader);
	else
		*ret = loader;
	return err;
}

void loader_destroy(struct loader *loader)
{
	if (!loader)
		return;
	for (size_t i = 0; i < loader->helper_count; i++)
		pthread_join(loader->helpers[i], NULL);
	vec_for_each(&loader->jobs, job)
		free(job->instructions);
	vec_deinit(&loader->jobs);
	tracer_bpf__destroy(loader->bpf);
	for (size_t i = 0; i < ARRAY_SIZE(sections) && loader->handlers[i].loader; i++)
		libbpf_unregister_prog_handler(loader->handlers[i].id);
	btf__free(loader->kernel);
	close_if_open(&loader->excerpt_fd);
	free(loader);
}

struct tracer_bpf *loader_skeleton(const struct loader *loader)
{
	return loader->bpf;
}
