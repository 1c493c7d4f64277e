// A library finds its thread-local variables through the loader, in one way if it exports them and
// in another if it does not.
__thread int exported;
static __thread volatile int hidden;

__attribute__((noipa)) void in_library(int id) {
  exported = id + 2;
  hidden = id + 3;
}
