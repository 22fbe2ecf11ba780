/* entry_probe FILE OFFSET PID: counts a uprobe as other tools do, and prints the count for each
 * line. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	if (argc != 4 || !type || fscanf(type, "%u", &attr.type) != 1)
		return 2;
	attr.uprobe_path = (unsigned long)argv[1];
	attr.probe_offset = strtoull(argv[2], NULL, 0);
	int event = (int)syscall(SYS_perf_event_open, &attr, atoi(argv[3]), -1, -1, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (event < 0 || puts("ready") < 0)
		return 1;
	unsigned long long count;
	for (char line[32];
	     fgets(line, sizeof(line), stdin) && read(event, &count, sizeof(count)) > 0;)
		printf("%llu\n", count);
	return 0;
}
