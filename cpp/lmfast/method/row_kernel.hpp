// The matrix K = A·Aᵀ of some sparse rows A, which is never formed. The rows are scaled to
// length 1. With an intercept they are centred too, by projecting out the scaled column of ones.
#pragma once

#include "lmfast/array/table.hpp"

namespace lmfast {

class RowKernel {
 public:
  RowKernel(const Table& x, const Indices& rows, bool intercept);

  [[nodiscard]] const Vector& scales() const { return scales_; }

  // Removes from each column its part along the scaled ones.
  [[nodiscard]] Matrix centred(Matrix values) const;

  // Solves K·u = b for each centred column b, by conjugate gradients (Hestenes and Stiefel, 1952).
  // Returns an empty matrix if that takes more than `iterations`, from which it deducts its own.
  Matrix solve(const Matrix& b, int& iterations);

  // Does the same, and finds which rows take part in a linear dependency. If there are any, some b
  // may have no solution, so the result is then empty too.
  Matrix solve_and_probe(const Matrix& b, int& iterations, Indices& dependent);

 private:
  // Vectors go through the rows together, one in each lane.
  using Packets = std::vector<simd::Packet>;

  // A share of the columns, renumbered. K is the sum of what each share gives.
  struct Share {
    SparseStorage rows;
    Packets slopes;
    Packets image;
  };

  void multiply(const Packets& v, Packets& out);
  bool solve_lanes(Packets residual, Packets& solution, int& iterations, const Vector* probe);
  Matrix solve_columns(const Matrix& b, int& iterations, const Vector* probe, Indices* dependent);

  Vector scales_;
  Vector ones_;  // scaled to length 1; zeros without an intercept
  std::vector<Share> shares_;
};

}  // namespace lmfast
