/* record --tls */
#include "record/offer.h"
#include "wire/tls_probes.h"

static struct tracer_error *tls_prepare(struct record_session *session, void *state, bool *active)
{
	bool offers = session->argv && option_given(session->options, "tls");
	return offers ? command_offer(session, TLS_CHANNEL) : NULL;
}

static const struct record_plugin tls_plugin = {
	.name = "tls",
	.prepare = tls_prepare,
};
REGISTER(record_plugins, tls_plugin);
