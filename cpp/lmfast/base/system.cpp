#include "lmfast/base/system.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <memory>
#include <thread>

namespace lmfast {

void require_workspace(double values) {
  if (values < kSmallWorkspace) return;
  const auto bytes = static_cast<std::size_t>(std::min(8 * values, 1e18));
  void* room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) throw NoRoom(8 * values);
  munmap(room, bytes);
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

int available_cpus() {
#ifdef __linux__
  if (cpu_set_t cpus; sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void after_fork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

}  // namespace lmfast
