// The fits' own passes on a design as given, for callers who write their own loop.
#pragma once

#include "lmfast/pass/derivatives.hpp"

namespace lmfast {

// ZᵀWZ
Matrix gram_of(const ArrayView& z, const ArrayView& weights);

struct NormalSolution {
  Matrix x;
  Index rank = 0;
  bool orthogonal = false;
};

// The least-norm least-squares solution of A·x = b, for a symmetric positive semi-definite A.
// Its entries are taken to have the rounding of their type.
NormalSolution solve_normal(const ArrayView& a, const Matrix& b);

// y holds class indices, and `params` a column for each class but the first, whose score is 0.
Derivatives derivatives_of(const ArrayView& z, const ArrayView& y, const Matrix& params,
                           bool with_hessian);

}  // namespace lmfast
