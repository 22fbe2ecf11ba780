#include "otlp/endpoint.h"

#define CURL_DISABLE_TYPECHECK
#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>

#include "base/util.h"
#include "otlp.pb-c.h"
#include "otlp/environment.h"
#include "text/safe.h"

#define CURL_SONAME "libcurl.so.4"
#define PROFILES_PATH "/v1development/profiles"
#define POST_TIMEOUT_SECONDS 10L
#define WAIT_MS 200
#define RESPONSE_LIMIT (64 * KIB)
#define RETRY_AFTER_LIMIT_SECONDS 300

/* clang-format off */
#define CURL_FUNCTIONS(X) \
	X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
	X(slist_append) X(slist_free_all) X(multi_init) X(multi_add_handle) X(multi_perform) \
	X(multi_wait) X(multi_info_read) X(multi_remove_handle) X(multi_cleanup)
/* clang-format on */

#define AS_MEMBER(name) __typeof__(curl_##name) *name;
static struct {
	CURL_FUNCTIONS(AS_MEMBER)
} curl;

struct endpoint {
	CURL *easy;
	CURLM *multi;
	struct curl_slist *headers;
	struct buf response;
	char error[CURL_ERROR_SIZE];
};

DEFINE_GUARD(struct endpoint, endpoint_destroy)

/* Loaded here, since its thirty libraries would add to the start of every command. */
static struct tracer_error *curl_load(void)
{
	void *library = dlopen(CURL_SONAME, RTLD_NOW | RTLD_NODELETE);
#define LOAD(name) &&(curl.name = dlsym(library, "curl_" #name))
	if (library CURL_FUNCTIONS(LOAD))
		return NULL;
	return tracer_error_create(-ENOENT, "--otlp needs libcurl; install it (%s)", dlerror());
}

/* A URL without a path is the endpoint's base, as in OTEL_EXPORTER_OTLP_ENDPOINT. */
static struct tracer_error *url_complete(const char *url, struct buf *out)
{
	bool is_http = !strncmp(url, "http://", strlen("http://")) ||
		       !strncmp(url, "https://", strlen("https://"));
	const char *host = is_http ? strstr(url, "://") + strlen("://") : "";
	const char *path = host + strcspn(host, "/?#");
	if (memchr(host, '@', (size_t)(path - host)))
		return tracer_error_create(
			-EINVAL, "a password in --otlp would show in ps and in the trace; "
				 "put it in OTEL_EXPORTER_OTLP_HEADERS");
	bool printable = true;
	for (const char *c = url; *c; c++)
		printable &= !!isgraph((unsigned char)*c);
	if (path == host || *host == ':' || !printable)
		return tracer_error_create(-EINVAL, "--otlp takes a URL, such as http://HOST:4318");
	bool is_base = !*path || !strcmp(path, "/");
	buf_printf(out, "%.*s%s", (int)(path - url), url, is_base ? PROFILES_PATH : path);
	return out->failed ? tracer_error_nomem() : NULL;
}

static struct tracer_error *header_add(struct endpoint *endpoint, const char *name,
				       const char *value)
{
	scoped(buf_deinit) struct buf line = { 0 };
	buf_printf(&line, "%s:%s%s", name, *value ? " " : "", value);
	struct curl_slist *longer =
		line.failed ? NULL : curl.slist_append(endpoint->headers, text_string(&line));
	if (!longer)
		return tracer_error_nomem();
	endpoint->headers = longer;
	return NULL;
}

static struct tracer_error *headers_add(struct endpoint *endpoint)
{
	json_auto_t *given = json_object();
	if (!given)
		return tracer_error_nomem();
	TRY(environment_read_pairs("OTEL_EXPORTER_OTLP_HEADERS", given));
	const char *name;
	json_t *value;
	json_object_foreach(given, name, value)
		TRY(header_add(endpoint, name, json_string_value(value)));
	TRY(header_add(endpoint, "Content-Type", "application/x-protobuf"));
	TRY(header_add(endpoint, "Content-Encoding", "gzip"));
	/* Without a value, it keeps libcurl from waiting for "100 Continue". */
	return header_add(endpoint, "Expect", "");
}

static size_t response_keep(char *data, size_t size, size_t count, void *arg)
{
	struct buf *response = arg;
	buf_put(response, data, MIN(size * count, RESPONSE_LIMIT - response->size));
	return size * count;
}

/* Redirects stay off, so nothing goes to a host that the user has not named. */
static bool options_set(struct endpoint *endpoint, const char *url)
{
	CURL *easy = endpoint->easy;
	const char *authority = getenv("OTEL_EXPORTER_OTLP_CERTIFICATE") ?: "";
	return !curl.easy_setopt(easy, CURLOPT_URL, url) &&
	       !curl.easy_setopt(easy, CURLOPT_HTTPHEADER, endpoint->headers) &&
	       !curl.easy_setopt(easy, CURLOPT_USERAGENT, "tracer/" TRACER_VERSION) &&
	       !curl.easy_setopt(easy, CURLOPT_TIMEOUT, POST_TIMEOUT_SECONDS) &&
	       !curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) &&
	       !curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, endpoint->error) &&
	       !curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, response_keep) &&
	       !curl.easy_setopt(easy, CURLOPT_WRITEDATA, &endpoint->response) &&
	       (!*authority || !curl.easy_setopt(easy, CURLOPT_CAINFO, authority));
}

struct tracer_error *endpoint_create(const char *url, struct endpoint **ret)
{
	scoped(buf_deinit) struct buf whole_url = { 0 };
	TRY(url_complete(url, &whole_url));
	TRY(curl_load());
	scoped(endpoint_destroy_pointee) struct endpoint *endpoint = calloc(1, sizeof(*endpoint));
	if (!endpoint || !(endpoint->easy = curl.easy_init()))
		return tracer_error_nomem();
	TRY(headers_add(endpoint));
	if (!options_set(endpoint, text_string(&whole_url)))
		return tracer_error_create(-ENOTSUP, "libcurl refuses the settings for --otlp");
	*ret = take_ptr(endpoint);
	return NULL;
}

void endpoint_destroy(struct endpoint *endpoint)
{
	if (endpoint->easy)
		curl.easy_cleanup(endpoint->easy);
	if (endpoint->multi)
		curl.multi_cleanup(endpoint->multi);
	curl.slist_free_all(endpoint->headers);
	buf_deinit(&endpoint->response);
	free(endpoint);
}

void endpoint_post(struct endpoint *endpoint, struct bytes body)
{
	/* It has descriptors, so it is made in the process that uses it. */
	endpoint->multi = endpoint->multi ?: curl.multi_init();
	endpoint->response.size = 0;
	*endpoint->error = 0;
	curl.easy_setopt(endpoint->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
	curl.easy_setopt(endpoint->easy, CURLOPT_POSTFIELDS, body.data);
	curl.multi_add_handle(endpoint->multi, endpoint->easy);
}

/* A success may still say that profiles were rejected. */
static struct answer success_read(const struct endpoint *endpoint)
{
	struct answer answer = { VERDICT_ACCEPTED };
	Otlp__Response *response =
		otlp__response__unpack(NULL, endpoint->response.size, endpoint->response.data);
	if (response && response->rejection && response->rejection->count > 0) {
		answer.verdict = VERDICT_REFUSED;
		snprintf(answer.problem, sizeof(answer.problem), "the endpoint rejected it: %s",
			 response->rejection->reason);
	}
	otlp__response__free_unpacked(response, NULL);
	return answer;
}

static struct answer response_read(const struct endpoint *endpoint)
{
	long status = 0;
	curl.easy_getinfo(endpoint->easy, CURLINFO_RESPONSE_CODE, &status);
	if (status / 100 == 2)
		return success_read(endpoint);
	/* OTLP allows a retry after these alone. */
	bool passing = status == 429 || (status >= 502 && status <= 504);
	struct answer answer = { passing ? VERDICT_RETRY : VERDICT_REFUSED };
	snprintf(answer.problem, sizeof(answer.problem), "the endpoint answered HTTP %ld%s", status,
		 status == 404 ? "; does it take profiles at this path?" : "");
	curl_off_t seconds = 0;
	curl.easy_getinfo(endpoint->easy, CURLINFO_RETRY_AFTER, &seconds);
	answer.retry_after_ns = (uint64_t)MIN(MAX(seconds, 0), RETRY_AFTER_LIMIT_SECONDS) * SEC;
	return answer;
}

struct answer endpoint_advance(struct endpoint *endpoint, int fd)
{
	int running = 0, left;
	struct curl_waitfd other = { .fd = fd, .events = CURL_WAIT_POLLIN };
	curl.multi_wait(endpoint->multi, &other, fd >= 0, WAIT_MS, NULL);
	curl.multi_perform(endpoint->multi, &running);
	if (running)
		return (struct answer){ VERDICT_PENDING };
	const CURLMsg *done = curl.multi_info_read(endpoint->multi, &left);
	CURLcode result = done ? done->data.result : CURLE_OUT_OF_MEMORY;
	struct answer answer = { VERDICT_RETRY };
	if (result == CURLE_OK)
		answer = response_read(endpoint);
	else
		bytes_to_string(bytes_of_string(*endpoint->error ? endpoint->error
								 : curl.easy_strerror(result)),
				answer.problem, sizeof(answer.problem));
	curl.multi_remove_handle(endpoint->multi, endpoint->easy);
	return answer;
}
