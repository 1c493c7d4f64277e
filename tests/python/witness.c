// An extension module that gives the tests a function to probe, and C frames between Python's.
#include <Python.h>
#include <pthread.h>
#include <sys/mman.h>

#include "../programs/program.h"

REAL void mark(long number) {
  EMULATED_INSTRUCTION();
  __asm__ volatile("" : : "r"(number) : "memory");
}

static long hits;
static PyObject* observer;

// Calls mark, and then tells the observer that hit's number and the frame that was running. It
// takes any arguments, so it can be a callback of the collector, the profiler or a signal.
static PyObject* hit(PyObject* module, PyObject* const* arguments, Py_ssize_t count) {
  static __thread int is_observing;
  if (is_observing) Py_RETURN_NONE;
  const long number = ++hits;
  mark(number);
  if (observer == NULL) Py_RETURN_NONE;
  is_observing = 1;
  PyObject* frame = (PyObject*)PyEval_GetFrame();
  PyObject* result = PyObject_CallFunction(observer, "lO", number, frame ? frame : Py_None);
  is_observing = 0;
  return result;
}

static PyObject* hit_sometimes(PyObject* module, PyObject* const* arguments, Py_ssize_t count) {
  static long calls;
  if (++calls % 97 != 0) Py_RETURN_NONE;
  return hit(module, arguments, count);
}

static PyObject* observe(PyObject* module, PyObject* function) {
  observer = Py_NewRef(function);
  Py_RETURN_NONE;
}

REAL PyObject* call_from_c(PyObject* module, PyObject* function) {
  PyObject* result = PyObject_CallNoArgs(function);
  KEEP_FRAME();
  return result;
}

static void* run_foreign_thread(void* function) {
  mark(0);
  for (int round = 0; round < 3; ++round) {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(call_from_c(NULL, function));
    PyGILState_Release(state);
    mark(0);
  }
  return NULL;
}

// The thread gets a new state for each call, and has none in between.
static PyObject* call_in_foreign_thread(PyObject* module, PyObject* function) {
  pthread_t thread;
  PyThreadState* state = PyEval_SaveThread();
  pthread_create(&thread, NULL, run_foreign_thread, function);
  pthread_join(thread, NULL);
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

static PyObject* run_in_subinterpreter(PyObject* module, PyObject* source) {
  const char* text = PyUnicode_AsUTF8(source);
  PyThreadState* own = PyThreadState_Get();
  PyThreadState* other = Py_NewInterpreter();
  PyRun_SimpleString(text);
  Py_EndInterpreter(other);
  PyThreadState_Swap(own);
  Py_RETURN_NONE;
}

#if PY_MINOR_VERSION < 11
#define datastack_chunk frame
#endif

// While mark runs, the page with the thread's frames cannot be read, as if it had been freed.
static PyObject* hit_without_frames(PyObject* module, PyObject* unused) {
  void* page = (void*)((uintptr_t)PyThreadState_Get()->datastack_chunk & ~(uintptr_t)4095);
  mprotect(page, 4096, PROT_NONE);
  mark(++hits);
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
  Py_RETURN_NONE;
}

// For the benchmark.
static PyObject* repeat(PyObject* module, PyObject* count) {
  for (long left = PyLong_AsLong(count); left > 0; --left) mark(left);
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"hit", (PyCFunction)(void (*)(void))hit, METH_FASTCALL},
    {"hit_sometimes", (PyCFunction)(void (*)(void))hit_sometimes, METH_FASTCALL},
    {"observe", observe, METH_O},
    {"call_from_c", call_from_c, METH_O},
    {"call_in_foreign_thread", call_in_foreign_thread, METH_O},
    {"run_in_subinterpreter", run_in_subinterpreter, METH_O},
    {"hit_without_frames", hit_without_frames, METH_NOARGS},
    {"repeat", repeat, METH_O},
    {NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "witness", NULL, 0, methods};

PyMODINIT_FUNC PyInit_witness(void) { return PyModuleDef_Init(&definition); }
