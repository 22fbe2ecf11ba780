/* twalk_r(), of glibc 2.30. */
#include <search.h>

struct walk {
	void (*action)(const void *node, VISIT visit, void *arg);
	void *arg;
};

static __thread struct walk walk;

static void walk_visit(const void *node, VISIT visit, int depth)
{
	walk.action(node, visit, walk.arg);
}

void twalk_r(const void *root, void (*action)(const void *, VISIT, void *), void *arg)
{
	struct walk outer = walk;
	walk = (struct walk){ action, arg };
	twalk(root, walk_visit);
	walk = outer;
}
