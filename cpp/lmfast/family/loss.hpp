// A sum over rows of a function of each row's scores. It is all that a pass needs to know of a
// model, and it is asked once per block.
#pragma once

#include "lmfast/data/block.hpp"

namespace lmfast {

struct LossTotals {
  double loss = 0;
  double curvature = 0;  // Σ of the second derivative by score, averaged over the classes
  // Evidence about separation, over rows of positive weight:
  double least_margin = kInfinity;  // by which the true class wins, without the offset
  double least_miss = kInfinity;    // of w·q², for the probability q of a wrong class

  void operator+=(const LossTotals& other) {
    loss += other.loss;
    curvature += other.curvature;
    least_margin = std::min(least_margin, other.least_margin);
    least_miss = std::min(least_miss, other.least_miss);
  }
  static auto members(auto& self) {
    return std::tie(self.loss, self.curvature, self.least_margin, self.least_miss);
  }
};

// Second derivatives are weighted Gram matrices: those that make up the whole Hessian, or just the
// block of each class with itself, where the whole is too large.
enum class Curvature : std::uint8_t { none, full, by_class };

// The defaults are for one score.
class Loss : public Portable, Uncopyable {
 public:
  // The parameters are a matrix with a column for each of a row's scores.
  [[nodiscard]] virtual Index width() const { return 1; }

  [[nodiscard]] virtual Index grams(Curvature curvature) const {
    return curvature == Curvature::none ? 0 : 1;
  }

  // Overwrites the padded `scores` with the derivative of the loss by each, and writes the square
  // roots of the row weights of each Gram matrix to `roots`.
  virtual LossTotals differentiate(RowRange rows, MatrixRef scores, Curvature curvature,
                                   MatrixRef roots) const = 0;

  // By the parameters in column order, from the Gram matrices of Curvature::full side by side.
  [[nodiscard]] virtual Matrix hessian(Matrix grams) const { return grams; }

  // The matrix M in the ridge penalty ½·trace(Θᵀ·A·Θ·M).
  [[nodiscard]] virtual Matrix ridge_coupling() const { return Matrix::Ones(1, 1); }
};

}  // namespace lmfast
