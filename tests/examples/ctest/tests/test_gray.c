#include <assert.h>

unsigned gray(unsigned value);

int main(void) { assert(gray(5) == 7); }
