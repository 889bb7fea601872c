// Least squares needs the product of each target with itself, but not with the other targets. With
// many targets, the Gram matrix of [Z, Y] and its triangular factor are therefore folded: they keep
// the rows of Z, and one more row that holds the diagonal entry of each target.
#pragma once

#include "lmfast/base/types.hpp"

namespace lmfast {

// Up to this many targets, their products cost less than a pass of their own would.
inline constexpr Index kMaxUnfoldedTargets = 16;

// The rows of such a matrix, where Z has `size` columns.
constexpr Index folded_rows(Index size, Index targets) {
  return size + (targets > kMaxUnfoldedTargets ? 1 : targets);
}

// Reads entry (j, j), whether or not the matrix is folded.
inline double diagonal_entry(const Matrix& a, Index j) { return a(std::min(j, a.rows() - 1), j); }

}  // namespace lmfast
