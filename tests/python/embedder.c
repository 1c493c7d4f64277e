// embedder SOURCE...: runs each in a Python that is started for it and ended afterwards.
#include <Python.h>

#include "../programs/program.h"

REAL int run_source(const char* source) {
  Py_Initialize();
  const int status = PyRun_SimpleString(source);
  return Py_FinalizeEx() | status;
}

int main(int argc, char** argv) {
  int status = 0;
  for (int i = 1; i < argc; ++i) status |= run_source(argv[i]);
  return status;
}
