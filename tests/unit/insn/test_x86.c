/* The expected values are worked out by hand from the instruction set's manual. */
#include "arch/x86_64/x86.h"
#include "base/buf.h"
#include "base/util.h"
#include "tests/unit/unit.h"

#define CODE(text) ((struct bytes){ (const unsigned char *)(text), sizeof(text) - 1 })

/* rax is 0x1000, rcx 0x2000, and so on to r15. */
static struct x86_registers numbered_registers(void)
{
	struct x86_registers registers = { 0 };
	for (unsigned i = 0; i <= X86_R15; i++)
		registers.value[i] = (i + 1) * 0x1000ULL;
	registers.value[X86_FS_BASE] = 0x7f0000000000;
	registers.value[X86_RIP] = 0x400000;
	return registers;
}

static void expect(struct bytes code, const struct x86_registers *registers, const char *expected)
{
	struct x86_insn insn;
	struct x86_access accesses[X86_ACCESS_LIMIT];
	scoped(buf_deinit) struct buf text = { 0 };
	ck_assert(x86_decode(code, &insn));
	ck_assert_uint_eq(insn.length, code.size);
	ck_assert_uint_eq(x86_length(code), code.size);
	buf_printf(&text, "%s", insn.mnemonic);
	size_t count = x86_accesses(&insn, registers, accesses);
	for (size_t i = 0; i < count; i++)
		buf_printf(&text, " %c%lx/%u", accesses[i].write ? 'W' : 'R', accesses[i].address,
			   accesses[i].size);
	ck_assert_str_eq((char *)text.data, expected);
}

START_TEST(written_operands)
{
	struct x86_registers r = numbered_registers();
	expect(CODE("\x48\x8b\x44\x8b\xf8"), &r, "mov Rbff8/8");
	expect(CODE("\x01\x07"), &r, "add R8000/4 W8000/4");
	expect(CODE("\x8a\x05\x10\x00\x00\x00"), &r, "mov R400016/1");
	expect(CODE("\x64\x48\x8b\x04\x25\x28\x00\x00\x00"), &r, "mov R7f0000000028/8");
	expect(CODE("\xc5\xfe\x7f\x06"), &r, "vmovdqu W7000/32");
	expect(CODE("\xf0\x48\x0f\xb1\x0e"), &r, "cmpxchg R7000/8 W7000/8");
	expect(CODE("\x48\x8d\x04\x08"), &r, "lea");
	expect(CODE("\x0f\x1f\x40\x00"), &r, "nop");
	expect(CODE("\x0f\x18\x08"), &r, "prefetcht0");
	r.value[X86_RAX] = 0x1ffffffff;
	expect(CODE("\x67\x8b\x48\x02"), &r, "mov R1/4");
	r.value[X86_RAX] = (uint64_t)-65;
	expect(CODE("\x48\x0f\xa3\x07"), &r, "bt R7ff0/8");
}
END_TEST

START_TEST(implied_operands)
{
	struct x86_registers r = numbered_registers();
	expect(CODE("\x50"), &r, "push W4ff8/8");
	expect(CODE("\x58"), &r, "pop R5000/8");
	expect(CODE("\xff\x74\x24\x08"), &r, "push R5008/8 W4ff8/8");
	expect(CODE("\x8f\x44\x24\x08"), &r, "pop R5000/8 W5010/8");
	expect(CODE("\xff\x10"), &r, "call R1000/8 W4ff8/8");
	expect(CODE("\xc3"), &r, "ret R5000/8");
	expect(CODE("\xc9"), &r, "leave R6000/8");
	expect(CODE("\x9c"), &r, "pushfq W4ff8/8");
	expect(CODE("\xf3\x48\xa5"), &r, "movsq R7000/8 W8000/8");
	expect(CODE("\xf3\xaa"), &r, "stosb W8000/1");
	r.value[X86_RAX] = 0x1234;
	expect(CODE("\xd7"), &r, "xlat R4034/1");
	r.value[X86_RCX] = 0;
	expect(CODE("\xf3\xaa"), &r, "stosb");
	expect(CODE("\xf3\xc3"), &r, "ret R5000/8");
}
END_TEST

START_TEST(masks_and_gathers)
{
	struct x86_vectors vectors = { .k[1] = 0x0f03 };
	const int32_t indices[] = { 1, -1, 5, 9 }, signs[] = { -1, -1, 0, -1 };
	memcpy(vectors.zmm[1], indices, sizeof(indices));
	memcpy(vectors.zmm[2], signs, sizeof(signs));
	struct x86_registers r = numbered_registers();
	expect(CODE("\x62\xf1\x7f\x29\x7f\x00"), &r, "vmovdqu8 W1000/32");
	expect(CODE("\xc4\xe2\x69\x90\x04\x88"), &r, "vpgatherdd");
	r.vectors = &vectors;
	expect(CODE("\x62\xf1\x7f\x29\x7f\x00"), &r, "vmovdqu8 W1000/2 W1008/4");
	expect(CODE("\xc4\xe2\x69\x90\x04\x88"), &r, "vpgatherdd R1004/4 Rffc/4 R1024/4");
	expect(CODE("\xc4\xe2\x69\x8e\x00"), &r, "vpmaskmovd W1000/8 W100c/4");
}
END_TEST

START_TEST(classes_targets_and_text)
{
	struct x86_insn insn;
	char text[X86_TEXT_SIZE];
	ck_assert(x86_decode(CODE("\xe8\xfb\x00\x00\x00"), &insn));
	ck_assert(insn.class == X86_CALL && insn.direct && x86_target(&insn, 0x1000) == 0x1100);
	ck_assert(x86_decode(CODE("\x75\xfe"), &insn));
	ck_assert(insn.class == X86_BRANCH && x86_target(&insn, 0x1000) == 0x1000);
	ck_assert(x86_decode(CODE("\xff\xe0"), &insn) && insn.class == X86_JUMP && !insn.direct);
	ck_assert(x86_decode(CODE("\x0f\x05"), &insn) && insn.class == X86_SYSCALL);
	ck_assert(x86_decode(CODE("\x48\x8b\x00"), &insn));
	ck_assert_uint_eq(insn.address_registers & insn.written_registers, 1u << X86_RAX);
	ck_assert(x86_format(CODE("\x48\x8b\x44\x8b\xf8"), 0, text));
	ck_assert_str_eq(text, "mov rax, [rbx+rcx*4-0x8]");
	ck_assert(!x86_format(CODE("\x48\x8b\x44"), 0, text));
	ck_assert_str_eq(text, "(bad)");
}
END_TEST

START_TEST(random_bytes_stay_in_bounds)
{
	uint64_t seed = 1, code[2];
	size_t decoded = 0;
	struct x86_vectors vectors;
	memset(&vectors, 0xd5, sizeof(vectors));
	struct x86_registers r = numbered_registers();
	r.vectors = &vectors;
	for (unsigned i = 0; i < 100000; i++) {
		code[0] = unit_random(&seed);
		code[1] = unit_random(&seed);
		if (i % 2)
			code[0] = code[0] << 8 | (i % 4 == 1 ? 0x62 : 0xc4);
		struct x86_insn insn;
		struct x86_access accesses[X86_ACCESS_LIMIT];
		if (x86_decode((struct bytes){ (unsigned char *)code, sizeof(code) }, &insn))
			decoded += x86_accesses(&insn, &r, accesses);
	}
	ck_assert_uint_gt(decoded, 10000);
}
END_TEST

UNIT_MAIN(written_operands, implied_operands, masks_and_gathers, classes_targets_and_text,
	  random_bytes_stay_in_bounds)
