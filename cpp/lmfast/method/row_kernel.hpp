// Least squares on some scaled sparse rows A, through products with K = A·Aᵀ, which is never
// formed. With an intercept the rows are centred too, by projecting out the scaled column of ones.
#pragma once

#include "lmfast/array/table.hpp"

namespace lmfast {

class RowKernel {
 public:
  RowKernel(const Table& x, const Indices& rows, const Vector& scales, bool intercept);

  // Removes from each column its part along the scaled ones.
  [[nodiscard]] Matrix centred(Matrix values) const;

  // For each centred column b, finds u such that Aᵀ·u is the solution of least norm, and writes the
  // residual over b. It stops at a residual of the `allowed` norm, or else at a minimum. Returns an
  // empty matrix if a column takes more than `max_iterations`.
  Matrix solve(Matrix& b, const Eigen::ArrayXd& allowed, int max_iterations);

 private:
  // Vectors go through the rows together, one in each lane.
  using Packets = std::vector<simd::Packet>;

  // A share of the columns, renumbered. K is the sum of what each share gives.
  struct Share {
    SparseStorage rows;
    Packets slopes;
    Packets image;
  };

  simd::Packet multiply(const Packets& v, Packets& out);
  bool solve_lanes(Packets& residual, Packets& solution, simd::Packet enough, int max_iterations);

  Vector ones_;  // scaled, and of length 1; zeros without an intercept
  std::vector<Share> shares_;
};

}  // namespace lmfast
