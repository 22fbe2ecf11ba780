#include "protocols/http_path.h"

#define SEGMENT_LIMIT 64
#define WORD_LIMIT 20
#define EXTENSION_LIMIT 5
#define CHILD_LIMIT 100
#define NODE_LIMIT 16384
#define PLACEHOLDER "{id}"

void path_tree_deinit(struct path_tree *tree)
{
	intern_deinit(&tree->nodes);
	vec_deinit(&tree->children);
}

/* Whether a person would have written these letters and digits: "users", "v2", "GetCartItems". */
static bool is_word(struct bytes word)
{
	size_t digits = 0, humps = 0, hex = 0, run = 0, longest = 0;
	for (size_t i = 0; i < word.size; i++) {
		unsigned byte = word.data[i];
		bool hump = i && is_upper(byte) && !is_upper(word.data[i - 1]);
		digits += is_digit(byte);
		hex += is_digit(byte) || (byte | 0x20) - 'a' < 6;
		humps += hump;
		run = hump ? 1 : run + 1;
		longest = MAX(longest, run);
	}
	if (!word.size)
		return true;
	if (is_digit(word.data[0]) || longest > WORD_LIMIT || (humps > 1 && humps * 4 > word.size))
		return false;
	if (hex == word.size && (digits || word.size >= 8))
		return false;
	bool is_version = word.data[0] == 'v' && digits && is_digit(word.data[1]);
	return is_version ? digits <= 3 && word.size <= 10
			  : !digits || (digits == 1 && word.size <= 8);
}

static bool is_literal(struct bytes segment)
{
	if (segment.size > SEGMENT_LIMIT)
		return false;
	for (size_t start = 0, i = 0; i <= segment.size; i++) {
		unsigned byte = i < segment.size ? segment.data[i] : '.';
		if (is_letter(byte) || is_digit(byte))
			continue;
		if ((byte != '.' && byte != '-' && byte != '_') ||
		    !is_word((struct bytes){ segment.data + start, i - start }))
			return false;
		start = i + 1;
	}
	return true;
}

/* The ".png" of "1234.png", or nothing. Only of a file's name: not of an address or a token. */
static struct bytes extension_of(struct bytes segment)
{
	struct bytes stem = bytes_before(segment, '.'), extension = bytes_from(segment, stem.size);
	bool plain = extension.size <= EXTENSION_LIMIT;
	for (size_t i = 0; plain && i < segment.size; i++) {
		unsigned byte = segment.data[i];
		plain = i > stem.size ? byte - 'a' < 26 : byte != '@' && byte != '%';
	}
	return bytes_upto(extension, plain ? extension.size : 0);
}

/* Goes down to the child. False if it is new, and one too many. */
static bool tree_descend(struct path_tree *tree, uint32_t *node, struct bytes segment, bool forced)
{
	char key[sizeof(*node) + SEGMENT_LIMIT];
	memcpy(key, node, sizeof(*node));
	memcpy(key + sizeof(*node), segment.data, segment.size);
	size_t size = sizeof(*node) + segment.size;
	uint32_t child = intern_find(&tree->nodes, key, size);
	if (!child && intern_count(&tree->nodes) < NODE_LIMIT &&
	    vec_ensure(&tree->children, *node + 1) &&
	    (forced || tree->children.items[*node] < CHILD_LIMIT)) {
		tree->children.items[*node]++;
		child = intern_add(&tree->nodes, key, size);
	}
	*node = child ?: *node;
	return child;
}

/* A proxy is sent the whole URL, which may have a password in it. */
static struct bytes path_of(struct bytes target)
{
	target = bytes_before(bytes_before(target, '?'), '#');
	if (bytes_start_with(target, "/"))
		return target;
	struct bytes rest = bytes_from(target, bytes_before(target, ':').size);
	if (!bytes_start_with(rest, "://"))
		return bytes_of_string("");
	rest = bytes_from(rest, strlen("://"));
	rest = bytes_from(rest, bytes_before(rest, '/').size);
	return rest.size ? rest : bytes_of_string("/");
}

void http_path_put(struct name *name, struct path_tree *tree, struct bytes target)
{
	struct bytes path = path_of(target);
	uint32_t node = 0;
	if (!path.size)
		name_put_string(name, "*");
	while (path.size && !name_is_full(name)) {
		struct bytes segment = bytes_before(bytes_from(path, 1), '/');
		path = bytes_from(path, 1 + segment.size);
		segment = bytes_before(segment, ';');
		name_put_string(name, "/");
		if (!is_literal(segment) || !tree_descend(tree, &node, segment, false)) {
			name_put_string(name, PLACEHOLDER);
			tree_descend(tree, &node, bytes_of_string(PLACEHOLDER), true);
			segment = extension_of(segment);
		}
		name_put(name, segment.data, segment.size);
	}
}
