// Names the instruction sets that this processor and system can run, best first. It is a module of
// its own so that it can be loaded before any of the builds that it chooses among.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_cpu, module) {
  pybind11::list supported;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    supported.append("avx512");
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) supported.append("avx2");
#endif
  supported.append("baseline");
  module.attr("supported") = supported;
}
