// Releasing and retaking the GIL around a fit, safely even while the interpreter exits.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include "lmfast/base/thread_pool.hpp"

namespace lmfast::bindings {

// Whether this thread is the one that ends the interpreter, and is running a finaliser.
inline thread_local bool finalising = false;

// Runs `call` with the GIL held. Any thread may use it. Once the interpreter is gone there is no
// GIL to ask for, so the thread sleeps until the process ends, as Python's own daemon threads do.
template <class Call>
auto with_gil(const Call& call) {
  while (Py_IsInitialized() == 0 && !finalising) pause();
  const pybind11::gil_scoped_acquire gil;
  return call();
}

// Runs `work` on up to `threads` threads without the GIL, and polls for Ctrl-C meanwhile.
template <class Work>
auto released(int threads, const Work& work) {
  finalising = Py_IsInitialized() == 0;  // No other thread may take the GIL by then.
  execution() = {finalising ? 1 : threads, [] {
                   with_gil([] {
                     if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
                   });
                 }};
  const pybind11::gil_scoped_release meanwhile;
  return work();
}

}  // namespace lmfast::bindings
