/* --tls: says where a file has the functions through which the bytes pass in the clear. */
#include "probes/selector.h"
#include "wire/tls_probes.h"
#include "writer/services/call_images.h"
#include "writer/services/planner.h"
#include "writer/writer.h"

static const struct {
	const char *name;
	enum tls_function function;
	unsigned language;
} functions[] = {
	{ "SSL_read", TLS_READ },
	{ "SSL_write", TLS_WRITE },
	{ "SSL_read_ex", TLS_READ_EX },
	{ "SSL_write_ex", TLS_WRITE_EX },
	{ "SSL_free", TLS_CLOSE },
	{ "crypto/tls.(*Conn).Read", TLS_READ, SITE_GO },
	{ "crypto/tls.(*Conn).Write", TLS_WRITE, SITE_GO },
	{ "crypto/tls.(*Conn).Close", TLS_CLOSE, SITE_GO },
};

static struct tracer_error *sites_find(struct image *image, probe_plan *plan)
{
	scoped(call_sites_deinit) struct call_sites sites = { image_code_find, image };
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		size_t count;
		const struct symbol *symbols = image_symbols(image, &count);
		for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++)
			if (symbol->kind == SYMBOL_FUNCTION &&
			    !strcmp(symbol->name, functions[i].name))
				TRY(call_sites_add(&sites, symbol->address, functions[i].function,
						   SITE_ENTRY | functions[i].language));
	}
	TRY(call_sites_finish(&sites));
	map_for_each(&sites.cookies, entry) {
		struct probe_site site = { .cookie = entry->value };
		bool returns =
			site.cookie & SITE_RETURN && COOKIE_FUNCTION(site.cookie) != TLS_CLOSE;
		if ((returns || site.cookie & SITE_ENTRY) &&
		    elf_file_offset(image_binary(image), entry->key, &site.offset) &&
		    !vec_push(plan, site))
			return tracer_error_nomem();
	}
	return NULL;
}

/* In the planner's process. */
static struct tracer_error *file_read(void *writer, const struct message *files,
				      struct cursor *question, struct buf *answer)
{
	struct request_finder finder;
	scoped(image_close_pointee) struct image *image =
		call_image_open(&finder, writer_recording(writer), files, "");
	scoped_vec probe_plan plan = { 0 };
	if (image && !image_binary(image)->is_32bit)
		TRY(sites_find(image, &plan));
	planner_sites_put(answer, &plan);
	return NULL;
}

static struct tracer_error *file_plan(void *planner, int fd, const char *path, probe_plan *plan)
{
	scoped_message files = { 0 };
	TRY(message_init(&files, "plan", NULL));
	TRY(message_add_fd(&files, "file", fd));
	struct cursor answer = { 0 };
	TRY(planner_ask(planner, &files, &(struct buf){ 0 }, &answer));
	return planner_sites_read(&answer, plan);
}

static void tls_poll(struct writer *writer, void *planner)
{
	probe_plan_serve(writer, TLS_CHANNEL, file_plan, planner);
}

static struct tracer_error *tls_init(struct writer *writer, void *planner, bool *active)
{
	int channel = writer_channel(writer, TLS_CHANNEL);
	if (!(*active = channel >= 0))
		return NULL;
	writer_watch(writer, channel);
	return planner_init(planner, file_read, writer);
}

static void tls_deinit(struct writer *writer, void *planner)
{
	planner_deinit(planner);
}

static const struct module_ops tls_module = {
	.name = "tls",
	.state_size = sizeof(struct planner),
	.init = tls_init,
	.poll = tls_poll,
	.deinit = tls_deinit,
};
REGISTER(modules, tls_module);
