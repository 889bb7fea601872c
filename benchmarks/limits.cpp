// Prints this machine's two limits on all cores: float64 operations and bytes read, per second.
// Build it with -march=native.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include <sys/mman.h>

namespace {

#if defined(__AVX512F__)
constexpr std::size_t kBytes = 64;
#elif defined(__AVX__)
constexpr std::size_t kBytes = 32;
#else
constexpr std::size_t kBytes = 16;
#endif
using Packet [[gnu::vector_size(kBytes)]] = double;

volatile double sink = 0;  // keeps the compiler from dropping the work

// The best rate of `amount` per call of work(thread), over several runs on every core.
template <class Work>
double best_rate(unsigned cores, double amount, const Work& work) {
  double best = 0;
  for (int run = 0; run < 15; ++run) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> threads(cores);
    for (unsigned core = 0; core < cores; ++core) threads[core] = std::thread(work, core);
    for (std::thread& thread : threads) thread.join();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, cores * amount / taken.count());
  }
  return best;
}

}  // namespace

int main() {
  const unsigned cores = std::thread::hardware_concurrency();

  constexpr int kChains = 12;
  constexpr int kSteps = 20'000'000;
  const double flops =
      best_rate(cores, 2.0 * kSteps * kChains * kBytes / sizeof(double), [](unsigned) {
        Packet sums[kChains];
        for (Packet& sum : sums) sum = Packet{} + sink;
        const Packet factor = Packet{} + sink;
        for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
          for (Packet& sum : sums) sum = (sum * factor) + factor;
        }
        for (const Packet& sum : sums) sink = sum[0] + sum[1];
      });

  // Several streams at once keep more requests in flight than one does.
  constexpr std::size_t kStreams = 4;
  constexpr std::size_t kLength = 50'000'000 / kBytes;
  const std::size_t count = cores * kStreams * kLength;
  void* memory =
      mmap(nullptr, count * kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 1;
#ifdef MADV_HUGEPAGE
  madvise(memory, count * kBytes, MADV_HUGEPAGE);  // as NumPy does
#endif
  auto* values = static_cast<Packet*>(memory);
  std::fill_n(values, count, Packet{} + 1);
  const double bandwidth = best_rate(cores, kStreams * kLength * kBytes, [=](unsigned core) {
    Packet sums[kStreams] = {};
    for (std::size_t i = 0; i < kLength; ++i) {
      for (std::size_t s = 0; s < kStreams; ++s)
        sums[s] += values[(((core * kStreams) + s) * kLength) + i];
    }
    for (const Packet& sum : sums) sink = sum[0] + sum[1];
  });
  std::printf("%g %g\n", flops, bandwidth);
}
