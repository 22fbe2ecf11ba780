/* In place of libFuzzer: gives the target each file that is named, once. */
#include <fcntl.h>

#include "base/io.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		scoped(buf_deinit) struct buf input = { 0 };
		fuzz_must(read_file_at(AT_FDCWD, argv[i], MIB, &input));
		fprintf(stderr, "replaying %s\n", argv[i]);
		LLVMFuzzerTestOneInput(input.data, input.size);
	}
	return 0;
}
