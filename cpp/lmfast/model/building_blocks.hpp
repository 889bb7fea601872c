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
// Its entries are taken to have a relative error of about `epsilon`.
NormalSolution solve_normal(const Matrix& a, const Matrix& b, double epsilon = kEpsilon);

// y holds class indices, and `params` a column for each class but the first, whose score is 0.
Derivatives derivatives_of(const ArrayView& z, const ArrayView& y, const Matrix& params,
                           bool with_hessian);

}  // namespace lmfast
