/* Linked with any number of compilation units, it makes one mark through each. */
#include "mark.h"

typedef void unit_fn(void (*fn)(long), long number);
extern unit_fn *const first_unit[] __asm__("__start_units");
extern unit_fn *const end_of_units[] __asm__("__stop_units");

int main(void)
{
	for (unit_fn *const *unit = first_unit; unit < end_of_units; unit++)
		(*unit)(mark, unit - first_unit);
	return 0;
}
