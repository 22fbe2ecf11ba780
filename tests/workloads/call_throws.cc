// Exceptions that pass through traced functions.
#include <cstdio>
#include <stdexcept>

#include "stack_burn.h"

namespace shop
{
static int cleanups;

struct guard {
	~guard()
	{
		cleanups++;
	}
};

KEPT int throws(int n)
{
	if (n % 4 == 0)
		throw std::runtime_error("no");
	return n;
}

KEPT int passes(int n)
{
	guard unwound;
	return throws(n) + 1;
}

KEPT int catches(int n)
{
	try {
		return passes(n);
	} catch (const std::exception &) {
		return -1;
	}
}
} // namespace shop

int main()
{
	int sum = 0;
	for (int i = 0; i < 100; i++)
		sum += shop::catches(i);
	std::printf("%d %d\n", sum, shop::cleanups);
}
