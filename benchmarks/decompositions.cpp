// Times each hand-written decomposition beside Eigen's, for the table in docs/architecture.md.
#include <Eigen/Dense>
#include <chrono>
#include <cstdio>

#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/linalg/tridiagonal.hpp"

namespace {

using lmfast::Index;
using lmfast::Matrix;

// The least time of the runs that fit in a second, in milliseconds.
template <class Run>
double milliseconds(const Run& run) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double, std::milli> least = std::chrono::hours(1);
  for (const auto begun = Clock::now(); Clock::now() < begun + std::chrono::seconds(1);) {
    const auto start = Clock::now();
    run();
    least = std::min<decltype(least)>(least, Clock::now() - start);
  }
  return least.count();
}

template <class Ours, class Eigens>
void compare(const char* name, Index size, const Ours& ours, const Eigens& eigens) {
  std::printf("%-16s %5td columns: ours %10.4f ms, Eigen's %10.4f ms\n", name, size,
              milliseconds(ours), milliseconds(eigens));
}

}  // namespace

int main() try {
  for (const Index size : {10, 100, 1000, 2000}) {
    const Matrix rows = Matrix::Random(2 * size, size);
    const Matrix gram = rows.transpose() * rows;
    const auto append = [&] {
      Matrix triangle = Matrix::Zero(size, size);
      lmfast::append_rows(triangle, rows);
    };
    compare("Cholesky", size, [&] { return lmfast::cholesky(gram); }, [&] { return gram.llt(); });
    compare("appending rows", size, append, [&] { return rows.householderQr(); });
    compare(
        "pivoted QR", size, [&] { return lmfast::PivotedQr(rows); },
        [&] { return rows.colPivHouseholderQr(); });
    compare(
        "tridiagonal", size, [&] { return lmfast::Tridiagonal(gram); },
        [&] { return Eigen::Tridiagonalization<Matrix>(gram); });
  }
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
