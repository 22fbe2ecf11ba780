/* A program of the first release that records part of itself; see reader.c. */
#include <sys/prctl.h>
#include <tracer_preload.h>
#include <unistd.h>

int main(void)
{
	getppid();
	if (tracer_start())
		return 1;
	getppid();
	tracer_mark("by the library");
	/* What that release's library sends, since a container may keep a copy of it. */
	prctl(PR_SET_NAME, "marker", 0x5452414345520003UL, "by hand", 7UL);
	tracer_stop();
	getppid();
	return 0;
}
