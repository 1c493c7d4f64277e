// An ordinary library with a marker, for in_memory.c to load.
#include <sys/sdt.h>

void order(long number) { DTRACE_PROBE1(shop, order, number); }
