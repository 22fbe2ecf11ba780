#include "model/title.h"

#include "base/util.h"

struct bytes command_line_title(struct bytes argv)
{
	while (argv.size && (!argv.data[argv.size - 1] || argv.data[argv.size - 1] == ' '))
		argv.size--;
	if (!argv.size || memchr(argv.data, 0, argv.size) || !memchr(argv.data, ' ', argv.size) ||
	    strchr("/.", argv.data[0]))
		return bytes_of_string("");
	return (struct bytes){ argv.data, MIN(argv.size, TITLE_SIZE - 1) };
}
