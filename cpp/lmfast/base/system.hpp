// All that the core needs of the operating system. Only system.cpp is particular to POSIX.
#pragma once

#include <new>

#include "lmfast/base/types.hpp"

namespace lmfast {

// Thrown when a workspace is too large. Python sees a MemoryError.
class NoRoom final : public std::bad_alloc {
 public:
  explicit NoRoom(double bytes)
      : text_("this fit needs about " +
              std::to_string(static_cast<Index>(std::min(bytes / 1e6, 1e18))) +
              " MB of workspace, which is more than this process can have; use fewer columns, "
              "levels or classes") {}
  [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

 private:
  std::runtime_error text_;  // a string whose copy cannot throw
};

// A workspace of fewer doubles than this is assumed to fit, without asking the system.
inline constexpr double kSmallWorkspace = 1e7;

// Throws NoRoom early for too large a fit, by mapping room for `values` doubles and unmapping it.
void require_workspace(double values);

inline constexpr std::size_t kHugePage = 1U << 21U;

void prefer_huge_pages(void* start, std::size_t bytes);

// Returns a matrix whose values are not set. A large one gets huge pages where the system has them,
// since faulting in small ones would take longer than filling it.
template <class Values = Matrix>
Values allocate_matrix(Index rows, Index cols) {
  Values values;
  values.resize(rows, cols);
  const std::size_t bytes = values.size() * sizeof(typename Values::Scalar);
  if (bytes >= kHugePage) prefer_huge_pages(values.data(), bytes);
  return values;
}

inline Matrix copy_of(const ConstMatrixRef& values) {
  Matrix copy = allocate_matrix(values.rows(), values.cols());
  copy = values;
  return copy;
}

int available_cpus();

void after_fork(void (*handler)());

// log Γ(x). Unlike std::lgamma it writes to no global, so threads may call it.
double log_gamma(double x);

}  // namespace lmfast
