// The exact Hessian H of a penalised loss, held as a root of its inverse.
//
// A Gram matrix loses digits in proportion to its condition number. If that is large, the pass is
// repeated on columns whitened by the first result, which loses only its square root.
#pragma once

#include <optional>

#include "lmfast/pass/sandwich.hpp"
#include "lmfast/problem/ridge.hpp"

namespace lmfast {

// A factor of a Gram matrix with this condition number is still good to nine digits.
inline constexpr double kCovarianceLimit = 1e7;

struct Information {
  Matrix whitening;  // `root` and `meat` refer to the columns Z·whitening, or to Z if it is empty
  Matrix root;       // H⁻¹ = root·rootᵀ
  LossTotals totals;
  Meat meat;  // if it was asked for

  // Returns the root for the coefficients of Z itself, with `width` scores.
  [[nodiscard]] Matrix unwhitened_root(Index width = 1) const {
    return whitening.size() == 0 ? root : product(block_diagonal(whitening, width), root);
  }
};

// Starts from `whitening`, which may be empty. Returns nothing if H is singular to rounding.
std::optional<Information> measure_information(const Design& design, const Loss& loss,
                                               const Ridge& ridge, const Matrix& params,
                                               Matrix whitening, const MeatRecipe* meat = nullptr,
                                               Curvature curvature = Curvature::expected);

}  // namespace lmfast
