#pragma once

#include "lmfast/data/block.hpp"
#include "lmfast/linalg/folded.hpp"

namespace lmfast {

// Copies the upper triangle onto the lower.
void symmetrize(MatrixRef a);

// ZᵀWZ
Matrix gram(const Design& design, const Weights& weights, Precision precision = Precision::float64);

// The Gram matrix of [1, X, Y], folded if there are many targets. The ones and Y are optional.
Matrix linear_moments(bool intercept, const Standardized& x, const Standardized* y,
                      const Weights& weights);

// ZᵀWZ for each group of rows, side by side. `groups` gives each row a code below `count`.
Matrix grams_by_group(const Design& design, const Weights& weights, const ArrayView& groups,
                      Index count);

// The columns Zᵀ·W·1 and diag(ZᵀWZ).
Matrix column_moments(const Design& design, const Weights& weights);

// The triangle R of a QR factorisation of √W·Z. RᵀR is the Gram matrix, but R keeps the small
// singular values that the Gram matrix has lost.
Matrix triangular_factor(const Design& design, const Weights& weights);

// The same, folded to this many rows.
Matrix folded_factor(const Design& design, const Weights& weights, Index rows);

// Moments of E = Z·V for directions V. E is formed row by row, so that a small E keeps its digits.
struct Images {
  Matrix cross;    // ZᵀWE
  Vector squares;  // the diagonal of EᵀWE

  void operator+=(const Images& other) {
    cross += other.cross;
    squares += other.squares;
  }
  static auto members(auto& self) { return std::tie(self.cross, self.squares); }
};

Images images(const Design& design, const Weights& weights, const Matrix& directions);

// ZᵀV
Matrix cross(const Design& design, const Matrix& values);

// Z·coef
Matrix scores(const Design& design, const ConstMatrixRef& coef);

}  // namespace lmfast
