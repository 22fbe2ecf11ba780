#include "symbols/inspector.h"

#include "base/intern.h"
#include "symbols/inspection.h"
#include "symbols/subprocess.h"
#include "wire/call_hook.h"

#define DEFAULT_CPU_LIMIT_NS (10 * SEC)
#define DEFAULT_WAIT_NS (30 * SEC)
#define IDLE_NS (300 * SEC)
#define KEYS_PER_REQUEST 256
#define TROUBLE_LIMIT 65536

/* What is known against a file. Each crash takes it one step down. */
enum trouble {
	TROUBLE_NONE,
	TROUBLE_UNREADABLE, /* The user was told. It may yet turn up. */
	TROUBLE_DWARF,
	TROUBLE_FATAL,
};

struct inspector {
	struct namer namer; /* First, so that describe() can find the rest. */
	struct inspector_options options;
	struct local_finder local;
	struct inspection inspection;
	struct subprocess worker;
	struct buf identity, request, reply;
	bool has_named, in_vain;
	struct intern troubled; /* Identities. */
	VEC(uint8_t) troubles;	/* By their ids. */
};

/* Of the object that the request is about. */
static enum trouble inspector_trouble(const struct inspector *inspector)
{
	uint32_t id = intern_find(&inspector->troubled, inspector->identity.data,
				  inspector->identity.size);
	return id && id < inspector->troubles.count ? inspector->troubles.items[id] : TROUBLE_NONE;
}

static void inspector_blame(struct inspector *inspector, const struct object *object,
			    enum trouble trouble, struct bytes reason)
{
	if (trouble <= inspector_trouble(inspector))
		return;
	if (intern_count(&inspector->troubled) >= TROUBLE_LIMIT) {
		intern_deinit(&inspector->troubled);
		inspector->troubled = (struct intern){ 0 };
		vec_deinit(&inspector->troubles);
	}
	uint32_t id = intern_add(&inspector->troubled, inspector->identity.data,
				 inspector->identity.size);
	if (id && vec_ensure(&inspector->troubles, id + 1))
		inspector->troubles.items[id] = trouble;
	/* Our own rings and traps in a target are no ELF files, and lack nothing. */
	if (!strncmp(object->path, OWN_MAPPING_PREFIX, strlen(OWN_MAPPING_PREFIX)))
		return;

	scoped(buf_deinit) struct buf text = { 0 };
	buf_printf(&text, "no %s for %s: %.*s", trouble == TROUBLE_DWARF ? "source lines" : "names",
		   object->path, (int)MIN(reason.size, 256), (const char *)reason.data);

	if (!text.failed && inspector->options.on_problem)
		inspector->options.on_problem(inspector->options.arg, (const char *)text.data);
}

static void inspector_choose(struct inspector *inspector, const struct object *object)
{
	inspector->identity.size = 0;
	identity_put(&inspector->identity, object);
}

static void inspector_begin(struct inspector *inspector, enum inspection_request kind)
{
	inspector->request.size = 0;
	buf_put_varint(&inspector->request, kind);
	buf_put_sized(&inspector->request, buf_bytes(&inspector->identity));
}

/* If the worker dies over it, the object has the trouble `at_worst`. */
static bool inspector_call(struct inspector *inspector, const struct object *object,
			   enum trouble at_worst, struct cursor *ret)
{
	if (inspector_trouble(inspector) == TROUBLE_FATAL || inspector->request.failed)
		return false;
	/* A worker that has served others may have died of them, or have left while idle. */
	bool used = inspector->worker.fd >= 0;
	struct bytes request = buf_bytes(&inspector->request);
	uint64_t start = now_ns();
	if (!subprocess_call(&inspector->worker, request, &inspector->reply) &&
	    !(used && now_ns() - start < SEC &&
	      subprocess_call(&inspector->worker, request, &inspector->reply))) {
		inspector_blame(inspector, object, at_worst,
				bytes_of_string("reading it crashed or took too long"));
		return false;
	}
	*ret = cursor_of(buf_bytes(&inspector->reply));
	if (cursor_varint(ret))
		return true;
	/* These are asked of any file that is mapped, which may never have a frame. */
	uint8_t kind = inspector->request.data[0];
	if (!inspector->options.only_debug_files && kind != INSPECT_BUILD_ID &&
	    kind != INSPECT_MARKERS && kind != INSPECT_CODE_OFFSET)
		inspector_blame(inspector, object, TROUBLE_UNREADABLE,
				cursor_take(ret, cursor_left(ret)));
	return false;
}

static bool inspector_ask_numbers(struct inspector *inspector, enum inspection_request kind,
				  const struct object *object, const uint64_t *numbers,
				  size_t count, struct bytes *ret)
{
	inspector_choose(inspector, object);
	inspector_begin(inspector, kind);
	for (size_t i = 0; i < count; i++)
		buf_put_varint(&inspector->request, numbers[i]);
	struct cursor reply;
	if (!inspector_call(inspector, object, TROUBLE_FATAL, &reply))
		return false;
	*ret = cursor_take(&reply, cursor_left(&reply));
	return true;
}

static bool inspector_ask(struct inspector *inspector, enum inspection_request kind,
			  const struct object *object, uint64_t offset, struct bytes *ret)
{
	return inspector_ask_numbers(inspector, kind, object, &offset, 1, ret);
}

static bool inspector_ask_texts(struct inspector *inspector, enum inspection_request kind,
				const struct object *object, const char *const *texts, size_t count,
				struct cursor *ret)
{
	inspector_choose(inspector, object);
	inspector_begin(inspector, kind);
	for (size_t i = 0; i < count; i++)
		sized_text_put(&inspector->request, texts[i]);
	return inspector_call(inspector, object, TROUBLE_FATAL, ret);
}

bool inspector_markers(struct inspector *inspector, const struct object *object,
		       const char *const *markers, size_t count, uint64_t *ret)
{
	struct cursor reply;
	if (!inspector_ask_texts(inspector, INSPECT_MARKERS, object, markers, count, &reply))
		return false;
	*ret = cursor_varint(&reply);
	return !reply.failed;
}

bool inspector_exports(struct inspector *inspector, const struct object *object, const char *glob,
		       export_fn *fn, void *arg)
{
	struct cursor reply;
	if (!inspector_ask_texts(inspector, INSPECT_EXPORTS, object, &glob, 1, &reply))
		return false;
	while (cursor_left(&reply) && !reply.failed) {
		uint64_t address = cursor_varint(&reply), size = cursor_varint(&reply);
		const char *name = sized_text_read(&reply);
		if (name)
			fn(arg, name, address, size);
	}
	return !reply.failed;
}

static bool number_of(struct bytes answer, uint64_t *ret)
{
	struct cursor cur = cursor_of(answer);
	*ret = cursor_varint(&cur);
	return !cur.failed;
}

bool inspector_load_bias(struct inspector *inspector, const struct object *object, uint64_t start,
			 uint64_t size, uint64_t offset, uint64_t *ret)
{
	struct bytes answer;
	return inspector_ask_numbers(inspector, INSPECT_LOAD_BIAS, object,
				     (uint64_t[]){ start, size, offset }, 3, &answer) &&
	       number_of(answer, ret);
}

bool inspector_code_offset(struct inspector *inspector, const struct object *object, uint64_t known,
			   uint64_t distance, uint64_t *ret)
{
	struct bytes answer;
	return inspector_ask_numbers(inspector, INSPECT_CODE_OFFSET, object,
				     (uint64_t[]){ known, distance }, 2, &answer) &&
	       number_of(answer, ret);
}

bool inspector_bytes(struct inspector *inspector, const struct object *object, uint64_t address,
		     size_t size, struct bytes *ret)
{
	return inspector_ask_numbers(inspector, INSPECT_BYTES, object,
				     (uint64_t[]){ address, size }, 2, ret) &&
	       ret->size == size;
}

bool inspector_rules(struct inspector *inspector, const struct object *object, uint64_t offset,
		     struct bytes *ret)
{
	return inspector_ask(inspector, INSPECT_RULES, object, offset, ret);
}

bool inspector_build_id(struct inspector *inspector, const struct object *object, struct bytes *ret)
{
	return inspector_ask(inspector, INSPECT_BUILD_ID, object, 0, ret) &&
	       ret->size <= BUILD_ID_MAX_SIZE;
}

bool inspector_function(struct inspector *inspector, const struct object *object, uint64_t offset,
			uint64_t *start, struct bytes *code)
{
	struct bytes answer;
	if (!inspector_ask(inspector, INSPECT_FUNCTION, object, offset, &answer))
		return false;
	struct cursor cur = cursor_of(answer);
	*start = cursor_varint(&cur);
	*code = cursor_sized(&cur);
	return !cur.failed && offset - *start < code->size;
}

bool inspector_code(struct inspector *inspector, const struct object *object, struct bytes *ret)
{
	return inspector_ask(inspector, INSPECT_CODE, object, 0, ret);
}

bool inspector_match(struct inspector *inspector, const struct object *object, const char *pattern,
		     unsigned kinds, void (*fn)(void *arg, const struct symbol_match *match),
		     void *arg)
{
	inspector_choose(inspector, object);
	inspector_begin(inspector, INSPECT_MATCH);
	buf_put_varint(&inspector->request, kinds);
	buf_put_sized(&inspector->request,
		      (struct bytes){ (const unsigned char *)pattern, strlen(pattern) + 1 });
	struct cursor reply;
	if (!inspector_call(inspector, object, TROUBLE_FATAL, &reply))
		return false;
	while (cursor_left(&reply) && !reply.failed) {
		struct symbol_match match = { .offset = cursor_varint(&reply) };
		match.address = cursor_varint(&reply);
		match.size = cursor_varint(&reply);
		match.kind = (unsigned)cursor_varint(&reply);
		match.name = sized_text_read(&reply);
		if (match.name)
			fn(arg, &match);
	}
	return !reply.failed;
}

static bool inspector_ask_names(struct inspector *inspector, const struct object *object,
				const struct frame_key *keys, size_t count, struct cursor *ret)
{
	for (;;) {
		bool lines = inspector_trouble(inspector) < TROUBLE_DWARF;
		inspector_begin(inspector, lines ? INSPECT_LINES : INSPECT_SYMBOLS);
		for (size_t i = 0; i < count; i++) {
			buf_put_varint(&inspector->request, keys[i].offset);
			buf_put_varint(&inspector->request, keys[i].flags);
		}
		if (inspector_call(inspector, object, lines ? TROUBLE_DWARF : TROUBLE_FATAL, ret))
			return true;
		if (!lines || inspector_trouble(inspector) != TROUBLE_DWARF)
			return false;
	}
}

static void inspector_describe(struct namer *namer, struct object *object,
			       const struct frame_key *keys, size_t count,
			       frame_described_fn *described, void *receiver)
{
	struct inspector *inspector = (struct inspector *)namer;
	if (!object || !object_has_file(object) ||
	    (inspector->options.skips_perf_maps && object_is_perf_map(object)))
		return;
	if (inspector->options.only_debug_files) {
		inspector->in_vain |= !inspector->has_named;
		/* Nothing would tell the file that ran from a later build. */
		if (!object->build_id_size && !object_is_perf_map(object))
			return;
	}
	inspector_choose(inspector, object);
	for (size_t done = 0; done < count;) {
		size_t end = MIN(count, done + KEYS_PER_REQUEST);
		struct cursor reply;
		if (!inspector_ask_names(inspector, object, keys + done, end - done, &reply) ||
		    !cursor_left(&reply))
			return;
		inspector->has_named = true;
		inspector->in_vain = false;
		for (; done < end && cursor_left(&reply); done++) {
			struct source_name names[INLINE_DEPTH_LIMIT];
			struct frame_description description;
			if (description_read(&reply, names, &description))
				described(receiver, done, &description);
			if (reply.failed)
				return;
		}
	}
}

struct namer *inspector_namer(struct inspector *inspector)
{
	return &inspector->namer;
}

static struct tracer_error *inspector_start(struct inspector *inspector,
					    const struct inspector_options *options,
					    struct finder *finder)
{
	inspector->namer.describe = inspector_describe;
	inspector->options = *options;
	inspector->inspection.finder = finder;
	inspector->inspection.only_debug_files = options->only_debug_files;
	struct subprocess_spec spec = {
		.serve = inspection_serve,
		.arg = &inspector->inspection,
		.confine = options->confine,
		.keep_fd = options->keep_fd ?: -1,
		.cpu_limit_ns = options->cpu_limit_ns ?: DEFAULT_CPU_LIMIT_NS,
		.idle_ns = IDLE_NS,
		.wait_ns = (options->wait_ns ?: DEFAULT_WAIT_NS) +
			   (inspector->local.urls ? inspector->local.download_ns : 0),
	};
	inspector->inspection.overtime_limit_ns = spec.cpu_limit_ns / 10;
	return subprocess_init(&inspector->worker, &spec);
}

struct tracer_error *inspector_create(const struct inspector_options *options,
				      struct inspector **ret)
{
	scoped(inspector_destroy_pointee) struct inspector *created = calloc(1, sizeof(*created));
	if (!created)
		return tracer_error_nomem();
	TRY(inspector_start(created, options, options->finder));
	*ret = take_ptr(created);
	return NULL;
}

struct tracer_error *inspector_create_local(const struct local_options *local,
					    const struct inspector_options *options,
					    struct inspector **ret)
{
	scoped(inspector_destroy_pointee) struct inspector *created = calloc(1, sizeof(*created));
	if (!created)
		return tracer_error_nomem();
	TRY(local_finder_init(&created->local, local));
	created->local.finder.renames = options->only_debug_files;
	TRY(inspector_start(created, options, &created->local.finder));
	*ret = take_ptr(created);
	return NULL;
}

void inspector_destroy(struct inspector *inspector)
{
	if (!inspector)
		return;
	if (inspector->in_vain && inspector->options.on_problem)
		inspector->options.on_problem(
			inspector->options.arg,
			inspector->local.urls
				? "no debug file with the build id of an object in the trace "
				  "arrived in time"
				: "no debug file has the build id of an object in the trace");
	if (inspector->namer.describe)
		subprocess_deinit(&inspector->worker);
	local_finder_deinit(&inspector->local);
	buf_deinit(&inspector->identity);
	buf_deinit(&inspector->request);
	buf_deinit(&inspector->reply);
	intern_deinit(&inspector->troubled);
	vec_deinit(&inspector->troubles);
	free(inspector);
}
