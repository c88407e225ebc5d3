#include <assert.h>

unsigned parity(unsigned value);

int main(void) { assert(parity(5) == 0); }
