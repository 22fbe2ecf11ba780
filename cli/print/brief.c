#include "print/brief.h"

#include "analysis/code.h"
#include "text/safe.h"

#define USUAL_FUNCTIONS 3

enum need {
	NEED_NONE,
	NEED_IF_ROOM,
	NEED_NAME,
	NEED_PLACE, /* Only its line or offset tells the stack from another. */
};

struct step {
	struct code code;
	enum code_origin origin;
	enum need need;
};

/* A stack's functions, innermost first. */
struct steps {
	VEC(struct step) all;
	size_t first; /* The innermost of the most telling origin. */
};

static void steps_deinit(struct steps *steps)
{
	vec_deinit(&steps->all);
}

static bool steps_read(struct steps *steps, const struct tracer_reader *reader, uint64_t stack)
{
	steps->all.count = steps->first = 0;
	for (struct code code = code_at(reader, stack); code.stack;
	     code = code_next(reader, code)) {
		struct step step = { code, code_origin(reader, code) };
		if (!vec_push(&steps->all, step))
			return false;
		if (step.origin > steps->all.items[steps->first].origin)
			steps->first = steps->all.count - 1;
	}
	return true;
}

static void step_need(struct step *step, enum need need)
{
	step->need = MAX(step->need, need);
}

/* Returns how many callers of the first it has chosen. */
static size_t callers_choose(struct steps *steps, size_t count, bool named)
{
	struct step *first = &steps->all.items[steps->first], *last = first;
	size_t chosen = 0;
	for (struct step *step = first + 1;
	     chosen < count && step < steps->all.items + steps->all.count; step++) {
		if (step->origin < first->origin || code_is_named(step->code) != named ||
		    code_identity(step->code) == code_identity(last->code))
			continue;
		step_need(last = step, NEED_IF_ROOM);
		chosen++;
	}
	return chosen;
}

static void steps_choose(struct steps *steps)
{
	struct step *first = &steps->all.items[steps->first];
	step_need(first, NEED_NAME);
	size_t left = USUAL_FUNCTIONS - 1;
	left -= callers_choose(steps, left, true);
	/* An offset alone says little, and the library function that it called says more. */
	if (left && steps->first && !code_is_named(first->code) && code_is_named(first[-1].code) &&
	    first[-1].origin == CODE_RUNTIME) {
		step_need(first - 1, NEED_IF_ROOM);
		left--;
	}
	callers_choose(steps, left, false);
}

static bool same_function(struct code a, struct code b)
{
	return code_identity(a) == code_identity(b);
}

static bool same_place(struct code a, struct code b)
{
	const struct frame_name *name = &a.frame->names[a.name_index];
	return name->file ? name->line == b.frame->names[b.name_index].line
			  : a.frame->offset == b.frame->offset;
}

/*
 * Goes from both stacks' first functions, outward or inward, and marks the step at which they
 * part. False if they do not.
 */
static bool parting_mark(struct steps *steps, const struct steps *other, size_t direction,
			 enum need need)
{
	bool (*same)(struct code, struct code) = need == NEED_NAME ? same_function : same_place;
	size_t i = steps->first, j = other->first;
	for (; i < steps->all.count && j < other->all.count; i += direction, j += direction)
		if (!same(steps->all.items[i].code, other->all.items[j].code))
			break;
	/* Where the other's function is the more telling, it is enough that the other shows it. */
	if (i < steps->all.count &&
	    (j >= other->all.count || steps->all.items[i].origin >= other->all.items[j].origin))
		step_need(&steps->all.items[i], need);
	return i < steps->all.count || j < other->all.count;
}

static void steps_distinguish(struct steps *steps, const struct steps *other)
{
	const size_t outward = 1, inward = SIZE_MAX;
	if (!parting_mark(steps, other, outward, NEED_NAME) &&
	    !parting_mark(steps, other, inward, NEED_NAME))
		parting_mark(steps, other, outward, NEED_PLACE);
}

static void step_put(struct buf *out, const struct tracer_reader *reader, const struct step *step)
{
	const struct frame *frame = step->code.frame;
	const struct frame_name *name = &frame->names[step->code.name_index];
	code_put(out, reader, step->code);
	if (step->need == NEED_PLACE && name->line)
		buf_printf(out, ":%u", name->line);
	else if (step->need == NEED_PLACE && !name->file)
		buf_printf(out, "+%#llx",
			   (unsigned long long)((frame->address ?: frame->offset) -
						frame->function_address));
}

/* Returns the size of the text up to the last function that must be seen. */
static size_t steps_put(struct buf *out, const struct tracer_reader *reader,
			const struct steps *steps)
{
	const struct step *last = NULL;
	bool gap = false;
	size_t needed = 0;
	vec_for_each(&steps->all, step) {
		if (!step->need) {
			gap |= last && step->origin >= last->origin && code_is_named(step->code) &&
			       !same_function(step->code, last->code);
			continue;
		}
		text_put(out, !last ? "" : gap ? " < ... < " : " < ");
		step_put(out, reader, step);
		needed = step->need > NEED_IF_ROOM ? out->size : needed;
		last = step;
		gap = false;
	}
	return needed;
}

/* Leaves out the outermost function that tells the stack from no other. False if there is none. */
static bool steps_shorten(struct steps *steps)
{
	for (size_t i = steps->all.count; i--;) {
		if (steps->all.items[i].need == NEED_IF_ROOM) {
			steps->all.items[i].need = NEED_NONE;
			return true;
		}
	}
	return false;
}

size_t brief_put(struct buf *out, const struct tracer_reader *reader, const struct brief *brief,
		 size_t max_width)
{
	scoped(steps_deinit) struct steps steps = { 0 }, other = { 0 };
	out->failed |= !steps_read(&steps, reader, brief->stack);
	if (!steps.all.count)
		return text_put_fitted(out, bytes_of_string("[no stack]"), max_width);
	steps_choose(&steps);
	for (size_t i = 0; i < brief->neighbour_count; i++) {
		out->failed |= !steps_read(&other, reader, brief->neighbours[i]);
		if (other.all.count)
			steps_distinguish(&steps, &other);
	}
	scoped(buf_deinit) struct buf text = { 0 };
	while (steps_put(&text, reader, &steps) + strlen("...") > max_width &&
	       text.size > max_width && steps_shorten(&steps))
		text.size = 0;
	out->failed |= text.failed;
	return text_put_fitted(out, buf_bytes(&text), max_width);
}

void brief_put_names(struct buf *out, const struct tracer_reader *reader, uint32_t stack)
{
	size_t shown = 0;
	for (enum code_origin least = CODE_PROGRAM; !shown && least > CODE_MISSING; least--)
		for (struct code code = code_first(reader, stack);
		     code.stack && shown < USUAL_FUNCTIONS; code = code_next(reader, code))
			if (code_is_named(code) && code_origin(reader, code) >= least)
				buf_printf(out, "%s%s", shown++ ? " < " : "",
					   code_function(reader, code));
}
