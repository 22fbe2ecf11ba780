/*
 * Prints sigabbrev_np(), strerrorname_np() and strerrordesc_np(), of glibc 2.32, as C with the
 * answers of the glibc that runs this.
 */
#include <stdio.h>
#include <string.h>

#define NUMBER_LIMIT 256

static void function_print(const char *name, const char *(*function)(int))
{
	printf("const char *%s(int number)\n{\n\tswitch (number) {\n", name);
	for (int number = 0; number < NUMBER_LIMIT; number++)
		if (function(number))
			printf("\tcase %d: return \"%s\";\n", number, function(number));
	printf("\t}\n\treturn NULL;\n}\n");
}

int main(void)
{
	printf("#include <string.h>\n");
	function_print("sigabbrev_np", sigabbrev_np);
	function_print("strerrorname_np", strerrorname_np);
	function_print("strerrordesc_np", strerrordesc_np);
	return fflush(stdout) != 0;
}
