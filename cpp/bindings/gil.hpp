// Releasing and retaking the GIL around a fit, safely even while the interpreter exits.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include "lmfast/base/thread_pool.hpp"

namespace lmfast::bindings {

// Whether this thread is the one that ends the interpreter, and is running a finaliser.
inline thread_local bool finalising = false;

// Before 3.14, Python at exit ends a daemon thread by unwinding its stack, which aborts the process
// at the first destructor that needs the GIL. Such a thread sleeps here instead, as in 3.14.
inline void sleep_if_exiting() {
  while (Py_IsInitialized() == 0 && !finalising) pause();
}

template <class Call>
auto unless_exiting(const Call& call) {
  try {
    return call();
  } catch (...) {
    sleep_if_exiting();
    throw;
  }
}

// Runs `call` with the GIL held. Any thread may use it.
template <class Call>
auto with_gil(const Call& call) {
  sleep_if_exiting();
  return unless_exiting([&] {
    const pybind11::gil_scoped_acquire gil;
    return unless_exiting(call);
  });
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      sleep_if_exiting();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Runs `work` on up to `threads` threads without the GIL, and polls for Ctrl-C meanwhile.
template <class Work>
auto released(int threads, const Work& work) {
  finalising = Py_IsInitialized() == 0;  // No other thread may take the GIL by then.
  execution() = {finalising ? 1 : threads, [] {
                   with_gil([] {
                     if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
                   });
                 }};
  const WithoutGil meanwhile;
  return work();
}

}  // namespace lmfast::bindings
