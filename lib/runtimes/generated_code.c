#include "runtimes/generated_code.h"

#include "base/shortage.h"

bool peek_bytes(struct runtime_process *process, uint64_t address, uint64_t size, uint64_t limit,
		struct buf *ret)
{
	ret->size = 0;
	ret->failed = false;
	if (!size)
		return true;
	if (size > limit || !buf_reserve(ret, size) ||
	    !runtime_read(process, address, ret->data, size))
		return false;
	ret->size = size;
	return true;
}

void utf8_put(struct buf *out, uint32_t point)
{
	static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	unsigned char bytes[4] = { (unsigned char)(leads[more] | point >> 6 * more) };
	for (unsigned i = 1; i <= more; i++)
		bytes[i] = 0x80 | (point >> 6 * (more - i) & 0x3f);
	buf_put(out, bytes, more + 1);
}

void utf16_put(struct buf *out, uint16_t unit, uint16_t *pending)
{
	uint32_t point = unit, high = *pending;
	*pending = unit >> 10 == 0xd800 >> 10 ? unit : 0;
	if (*pending)
		return;
	if (unit >> 10 == 0xdc00 >> 10)
		point = high ? 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)) : 0xfffd;
	utf8_put(out, point);
}

void *pool_allocate(struct pool *pool, size_t size)
{
	scoped_free void *block = shortage_if_null(calloc(1, size));
	if (!block || !vec_push(&pool->blocks, block))
		return NULL;
	pool->size += size;
	return take_ptr(block);
}

void pool_deinit(struct pool *pool)
{
	vec_for_each(&pool->blocks, block)
		free(*block);
	vec_deinit(&pool->blocks);
	pool->size = 0;
}

static bool read_code(void *process, uint64_t address, void *ret, size_t size)
{
	return runtime_read(process, address, ret, size);
}

struct frame_exit generated_exit(struct runtime_process *process, struct frame_exit_query query,
				 uint64_t ip)
{
	query.read = read_code;
	query.arg = process;
	return frame_exit_find(&query, ip);
}

bool generated_follows_call(struct runtime_process *process, uint64_t ip)
{
	unsigned char before[CALL_LOOKBACK];
	return runtime_read(process, ip - sizeof(before), before, sizeof(before)) &&
	       bytes_end_call(before);
}

bool frame_value_get(struct runtime_stack *stack, const struct native_frame *frame,
		     struct frame_value value, uint64_t *ret)
{
	uint64_t base;
	if (value.base == FRAME_BASE_SP)
		base = frame->sp;
	else if (value.base == FRAME_BASE_FP)
		base = frame->fp;
	else if (value.base != FRAME_BASE_UNKNOWN && frame->interrupted)
		base = runtime_stack_register(stack, value.base);
	else
		return false;
	base += (uint64_t)(int64_t)value.offset;
	if (value.loaded)
		return runtime_stack_word(stack, base, ret);
	*ret = base;
	return true;
}

/* Takes the signature off its address. */
static bool caller_finish(struct native_frame *caller)
{
	caller->ip &= arch_native()->address_mask;
	return true;
}

bool caller_by_exit(struct runtime_stack *stack, const struct native_frame *frame,
		    const struct frame_exit *exit, struct native_frame *ret)
{
	*ret = (struct native_frame){ 0 };
	if (!frame_value_get(stack, frame, exit->sp, &ret->sp) || ret->sp < frame->sp)
		ret->sp = frame->sp;
	return frame_value_get(stack, frame, exit->ip, &ret->ip) &&
	       frame_value_get(stack, frame, exit->fp, &ret->fp) && caller_finish(ret);
}

bool caller_by_link(struct runtime_stack *stack, const struct native_frame *frame, uint64_t link,
		    struct native_frame *ret)
{
	*ret = (struct native_frame){ .sp = link + 2 * WORD_SIZE };
	return link >= frame->sp && ret->sp > link && !(link % WORD_SIZE) &&
	       runtime_stack_word(stack, link, &ret->fp) &&
	       runtime_stack_word(stack, link + WORD_SIZE, &ret->ip) && caller_finish(ret);
}

bool caller_by_top(struct runtime_stack *stack, const struct native_frame *frame,
		   struct native_frame *ret)
{
	const struct abi *abi = arch_native()->abi;
	if (abi->link != abi->ip) {
		*ret = (struct native_frame){ runtime_stack_register(stack, abi->link), frame->sp,
					      frame->fp };
		return caller_finish(ret) && ret->ip != frame->ip;
	}
	*ret = (struct native_frame){ .sp = frame->sp + WORD_SIZE, .fp = frame->fp };
	return runtime_stack_word(stack, frame->sp, &ret->ip);
}
