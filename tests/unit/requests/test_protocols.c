/* Conversations written by hand from the protocols' specifications, cut up in every way. */
#include "../unit.h"
#include "protocols/http_path.h"
#include "protocols/sql.h"

#define B(text) ((struct bytes){ (const unsigned char *)(text), sizeof(text) - 1 })

/* The client's calls and the server's, in turn. */
struct script {
	struct bytes calls[9];
	const char *ends; /* Each request as it ends: its name, outcome and status. */
};

struct observer {
	struct intern names;
	VEC(uint32_t) open;
	unsigned flags; /* Of the last to start. */
	struct buf ends;
	struct path_tree paths;
	struct request_listener listener;
	struct conversation *conversation;
	unsigned unfollowed[UNFOLLOWED_REASON_COUNT];
};

static uint32_t on_start(void *owner, const struct new_request *request)
{
	struct observer *seen = owner;
	seen->flags = request->flags;
	ck_assert(vec_push(&seen->open,
			   intern_add(&seen->names, request->name.data, request->name.size)));
	return (uint32_t)seen->open.count;
}

static void on_end(void *owner, uint32_t request, enum request_outcome outcome, uint32_t status,
		   const struct transfer *last)
{
	static const char *const outcomes[] = { "ok", "failed", "aborted", "uncertain" };
	struct observer *seen = owner;
	buf_printf(&seen->ends, "%s: %s %u\n",
		   intern_get(&seen->names, seen->open.items[request - 1]).data, outcomes[outcome],
		   status);
}

static void on_unfollowed(void *owner, enum unfollowed_reason reason)
{
	((struct observer *)owner)->unfollowed[reason]++;
}

static void observer_init(struct observer *seen)
{
	*seen = (struct observer){ .listener = { on_start, on_end, on_unfollowed, &seen->paths } };
	seen->conversation = conversation_create(&seen->listener, seen, 0);
	buf_printf(&seen->ends, "%s", "");
}

static void observer_deinit(struct observer *seen)
{
	conversation_destroy(seen->conversation);
	path_tree_deinit(&seen->paths);
	intern_deinit(&seen->names);
	vec_deinit(&seen->open);
	buf_deinit(&seen->ends);
}

static void feed(struct observer *seen, enum direction direction, uint64_t gap, struct bytes data)
{
	conversation_feed(seen->conversation, &(struct piece){ direction, gap, data, !gap, true },
			  &(struct transfer){ 0 });
}

/* clang-format off */
static const struct script scripts[] = {
	{ { B("POST /a/7?k=v HTTP/1.1\r\ncontent-LENGTH: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n"
	      "HEAD /b HTTP/1.1\r\n\r\nGET /c HTTP/1.1\r\n\r\n"),
	    B("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 500 No\r\nTransfer-Encoding: chunked\r\n\r\n"
	      "a;x\r\n0123456789\r\n0\r\nTrailer: t\r\n\r\n"
	      "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nHTTP/1.1 204 None\r\n\r\n") },
	  "POST /a/{id}: failed 500\nHEAD /b: ok 200\nGET /c: ok 204\n" },
	{ { B("*3\r\n$3\r\nset\r\n$1\r\nk\r\n$6\r\n*1\r\n$1\r\n*1\r\n$6\r\nsecret\r\nPING\r\n"
	      "*2\r\n$7\r\nHGETALL\r\n$1\r\nk\r\n"),
	    B("+OK\r\n-ERR unknown\r\n>2\r\n+news\r\n:1\r\n+PONG\r\n%1\r\n$1\r\n-\r\n*1\r\n$-1\r\n") },
	  "SET: ok 0\n(unknown command): failed 0\nPING: ok 0\nHGETALL: ok 0\n" },
	{ { B("P\0\0\0\22s\0SELECT $1\0\0\0S\0\0\0\4"), B("1\0\0\0\4Z\0\0\0\5I"),
	    B("B\0\0\0\7\0s\0E\0\0\0\11\0\0\0\0\0B\0\0\0\7\0t\0E\0\0\0\11\0\0\0\0\0"
	      "B\0\0\0\7\0s\0E\0\0\0\11\0\0\0\0\0S\0\0\0\4"),
	    B("2\0\0\0\4C\0\0\0\5\0E\0\0\0\5\0Z\0\0\0\5I") },
	  "PREPARE SELECT ?: ok 0\nSELECT ?: ok 0\nEXECUTE (prepared earlier): failed 0\n"
	  "SELECT ?: failed 0\n" },
	{ { B("\11\0\0\0\26SELECT ?"), B("\14\0\0\1\0\7\0\0\0\1\0\1\0\0\0\0\3\0\0\2def"),
	    B("\12\0\0\0\27\7\0\0\0\0\1\0\0\0"),
	    B("\1\0\0\1\1\3\0\0\2def\5\0\0\3\376\0\0\2\0\2\0\0\4\0\0\5\0\0\5\376\0\0\2\0"),
	    B("\7\0\0\0\3DO 'x'"), B("\3\0\0\1\377\50\4") },
	  "PREPARE SELECT ?: ok 0\nSELECT ?: ok 0\nDO ?: failed 1064\n" },
	/* Joined late: the second request's path is entry 63, from before the first. */
	{ { B("\0\0\5\1\5\0\0\0\7\202\104\2/a\0\0\2\1\5\0\0\0\11\202\277\0\0\2\1\5\0\0\0\13\202\276"),
	    B("\0\0\1\1\5\0\0\0\11\215\0\0\1\1\4\0\0\0\7\210\0\0\4\3\0\0\0\0\13\0\0\0\10"
	      "\0\0\17\1\5\0\0\0\7\0\13grpc-status\0015") },
	  "(named before the attach): failed 404\nGET /a: aborted 0\nGET /a: failed 5\n" },
	/* The second stream's response comes before its request. */
	{ { B("\0\0\2\1\5\0\0\0\1\202\204"), B("\0\0\1\1\5\0\0\0\3\216"),
	    B("\0\0\2\1\5\0\0\0\3\203\204"), B("\0\0\1\1\5\0\0\0\1\210") },
	  "POST /: failed 500\nGET /: ok 200\n" },
	{ { B("\0\26\0\7\1\0\0\1\0\0\0\0\0\0\2Db\1x\0\0\34\0\1"), B("\0\14\0\7\201\3\0\0\0\0\0\0\0\0") },
	  "AAAA db.x: failed 3\n" },
};
/* clang-format on */

START_TEST(calls_of_any_size_give_the_same_requests)
{
	for (const struct script *script = scripts; script < scripts + ARRAY_SIZE(scripts);
	     script++) {
		for (size_t run = 0; run < 400; run++) {
			scoped(observer_deinit) struct observer seen;
			observer_init(&seen);
			size_t size = run / 2 + 1;
			for (size_t i = 0; script->calls[i].size; i++)
				for (struct bytes left = script->calls[i]; left.size;
				     left = bytes_from(left, size))
					feed(&seen, (i + run) % 2, 0, bytes_upto(left, size));
			ck_assert_str_eq((char *)seen.ends.data, script->ends);
			ck_assert_uint_eq(seen.unfollowed[UNFOLLOWED_PIPELINE], 0);
		}
	}
}
END_TEST

START_TEST(a_response_that_is_cut_off_does_not_end_its_request)
{
	for (const struct script *script = scripts; script < scripts + ARRAY_SIZE(scripts);
	     script++) {
		size_t last = 0;
		while (script->calls[last + 1].size)
			last++;
		for (size_t size = 0; size < script->calls[last].size; size++) {
			scoped(observer_deinit) struct observer seen;
			observer_init(&seen);
			for (size_t i = 0; i <= last; i++)
				feed(&seen, i % 2, 0,
				     bytes_upto(script->calls[i], i < last ? SIZE_MAX : size));
			ck_assert_uint_lt(seen.ends.size, strlen(script->ends));
			ck_assert(!memcmp(seen.ends.data, script->ends, seen.ends.size));
		}
	}
}
END_TEST

START_TEST(gaps_are_stepped_over_or_owned_up_to)
{
	scoped(observer_deinit) struct observer seen;
	observer_init(&seen);
	feed(&seen, RECEIVED, 0,
	     B("GET /a HTTP/1.1\r\n\r\nGET /b HTTP/1.1\r\n\r\nGET /c HTTP/1.1\r\n\r\n"));
	feed(&seen, SENT, 0, B("HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n"));
	feed(&seen, SENT, 999, B("xHTTP/1.1 200 OK\r\n"));
	feed(&seen, SENT, 5000, B("x"));
	feed(&seen, RECEIVED, 0, B("GET /d HTTP/1.1\r\n\r\n"));
	conversation_interrupt(seen.conversation, &(struct transfer){ 0 });
	feed(&seen, SENT, 0, B("HTTP/1.1 204 None\r\n\r\n"));
	feed(&seen, RECEIVED, 0, B("GET /e HTTP/1.1\r\n\r\n"));
	feed(&seen, SENT, 0, B("HTTP/1.1 204 None\r\n\r\n"));
	ck_assert_str_eq((char *)seen.ends.data,
			 "GET /a: ok 200\nGET /b: uncertain 200\n"
			 "GET /c: uncertain 0\nGET /d: uncertain 0\nGET /e: ok 204\n");
	ck_assert_uint_eq(seen.unfollowed[UNFOLLOWED_GAP], 1);
}
END_TEST

START_TEST(requests_that_got_earlier_ones_responses_are_counted)
{
	static const struct {
		struct bytes request, response;
		unsigned mispaired;
	} cases[] = {
		{ B("*1\r\n$4\r\nPING\r\n"), B("+PONG\r\n"), 3 },
		{ B("GET / HTTP/1.1\r\n\r\n"), B("HTTP/1.1 204 None\r\n\r\n"), 3 },
		{ B("Q\0\0\0\15SELECT 1\0"), B("Z\0\0\0\5I"), 3 },
		/* These come unasked. */
		{ B("*2\r\n$9\r\nSUBSCRIBE\r\n$1\r\nc\r\n"), B("*1\r\n+news\r\n"), 0 },
		{ B("GET / HTTP/1.1\r\n\r\n"), B("HTTP/1.1 408 Late\r\nContent-Length: 0\r\n\r\n"),
		  0 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(observer_deinit) struct observer seen;
		observer_init(&seen);
		/* Two were in flight. The pipeline runs empty after three more. */
		for (const char *step = "qrqrqrrrqrqr"; *step; step++)
			feed(&seen, *step == 'q' ? SENT : RECEIVED, 0,
			     *step == 'q' ? cases[i].request : cases[i].response);
		ck_assert_uint_eq(seen.open.count, 5);
		ck_assert_uint_eq(seen.unfollowed[UNFOLLOWED_PIPELINE], cases[i].mispaired);
	}
}
END_TEST

static unsigned count_of(const struct buf *text, const char *word)
{
	unsigned count = 0;
	for (const char *at = (char *)text->data; (at = strstr(at, word)); at++)
		count++;
	return count;
}

START_TEST(a_pipeline_that_was_joined_full_is_not_timed_until_it_runs_empty)
{
	static const struct {
		const char *steps;
		unsigned timed, uncertain;
	} cases[] = {
		/* Five deep throughout. Two responses come together, and later two more. */
		{ "qrqrrqqrqrqrrqqrqrqrqrqrq", 2, 9 },
		/* Joined in the middle of a batch of three. */
		{ "qrrr"
		  "qqqrrr"
		  "qqqrrr"
		  "qqqrrr"
		  "qqqrrr"
		  "qqqrrr"
		  "qqqrrr",
		  7, 12 },
		/* One at a time, joined before a response. */
		{ "rqrqrqr", 3, 0 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(observer_deinit) struct observer seen;
		observer_init(&seen);
		for (const char *step = cases[i].steps; *step; step++)
			feed(&seen, *step == 'q' ? SENT : RECEIVED, 0,
			     *step == 'q' ? B("*1\r\n$4\r\nPING\r\n") : B("+PONG\r\n"));
		ck_assert_uint_eq(count_of(&seen.ends, ": ok"), cases[i].timed);
		ck_assert_uint_eq(count_of(&seen.ends, ": uncertain"), cases[i].uncertain);
	}
}
END_TEST

START_TEST(long_polls_are_known_by_their_query)
{
	static const struct {
		struct bytes request;
		unsigned flags;
	} cases[] = {
		{ B("GET /api/v1/pods?limit=5&watch=true HTTP/1.1\r\n\r\n"), REQUEST_LONG_POLL },
		{ B("GET /v1/kv/a?index=7&wait=5m HTTP/1.1\r\n\r\n"), REQUEST_LONG_POLL },
		{ B("GET /v1/kv/a?index=7 HTTP/1.1\r\n\r\n"), 0 },
		{ B("GET /shop?stopwatch=true HTTP/1.1\r\n\r\n"), 0 },
		{ B("POST /socket.io/?transport=polling HTTP/1.1\r\n\r\n"), 0 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(observer_deinit) struct observer seen;
		observer_init(&seen);
		feed(&seen, SENT, 0, cases[i].request);
		ck_assert_uint_eq(seen.open.count, 1);
		ck_assert_uint_eq(seen.flags, cases[i].flags);
	}
}
END_TEST

START_TEST(no_truncation_of_a_statement_shows_a_literal)
{
	static const struct {
		enum sql_dialect dialect;
		const char *text, *shape;
	} cases[] = {
		{ SQL_POSTGRES,
		  "SELECT  a-7, b, -7.7e-7, 0x7Z FROM \"T\" WHERE b IN ('Z''Z', E'Z', $1);",
		  "SELECT a-?, b, ? FROM \"T\" WHERE b IN (?)" },
		{ SQL_POSTGRES, "DO $a$ Z $b$ Z $a$ /* Z /* Z */ Z */ x -- Z\ny", "DO ? x y" },
		{ SQL_POSTGRES, "SELECT 'Z\\', 'Z', 'Z'", "SELECT ?" },
		{ SQL_POSTGRES, "ALTER USER u PASSWORD'Z'", "ALTER USER u PASSWORD?" },
		{ SQL_MYSQL, "INSERT INTO `t` VALUES (\"Z\", _utf8'Z'), (7, x'77') # Z",
		  "INSERT INTO `t` VALUES (?)" },
		{ SQL_MYSQL, "SET a = 'Z\\' Z', b = 'Z'", "SET a = ?" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct bytes text = bytes_of_string(cases[i].text);
		for (size_t size = 0; size <= text.size; size++) {
			struct name name = { 0 };
			sql_shape_put(&name, bytes_upto(text, size), cases[i].dialect);
			ck_assert_msg(!strpbrk(name.text, "Z7"), "%s", name.text);
			name.text[name.size] = 0;
			if (size == text.size)
				ck_assert_str_eq(name.text, cases[i].shape);
		}
	}
}
END_TEST

START_TEST(paths_lose_their_data)
{
	static const char *const cases[][2] = {
		{ "/api/v2/users/42?token=x", "/api/v2/users/{id}" },
		{ "/o/123e4567-e89b-12d3-a456-426614174000/", "/o/{id}/" },
		{ "/mail/ann@example.com", "/mail/{id}" },
		{ "/reset/eyJhbGciOiJIUzI1NiJ9.e30.ZRrHA1JJ", "/reset/{id}" },
		{ "/img/9917.png;jsessionid=abc", "/img/{id}.png" },
		{ "http://ann:word@host/index.html#top", "/index.html" },
		{ "/shop.Cart/GetTotal", "/shop.Cart/GetTotal" },
		{ "host:443", "*" },
	};
	scoped(path_tree_deinit) struct path_tree paths = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct name name = { 0 };
		http_path_put(&name, &paths, bytes_of_string(cases[i][0]));
		ck_assert_str_eq(name.text, cases[i][1]);
	}
}
END_TEST

UNIT_MAIN(calls_of_any_size_give_the_same_requests,
	  a_response_that_is_cut_off_does_not_end_its_request, gaps_are_stepped_over_or_owned_up_to,
	  requests_that_got_earlier_ones_responses_are_counted,
	  a_pipeline_that_was_joined_full_is_not_timed_until_it_runs_empty,
	  long_polls_are_known_by_their_query, no_truncation_of_a_statement_shows_a_literal,
	  paths_lose_their_data)
