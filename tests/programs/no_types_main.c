// Calls the function of no_types.cc.
void nothing(void);

int main(void) {
  nothing();
  return 0;
}
