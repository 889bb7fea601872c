// A loss sums a function of each row's scores. A pass asks it once per block, and needs no more.
#pragma once

#include "lmfast/data/block.hpp"

namespace lmfast {

struct LossTotals {
  double loss = 0;
  double curvature = 0;  // Σ of the second derivative by score, averaged over the classes
  // Evidence about separation, over rows of positive weight:
  double least_margin = kInfinity;  // the least lead of the true class's score, without the offset
  double least_miss = kInfinity;    // the least w·q², for the probability q of a wrong class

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
// `expected` is the whole Hessian's mean over y, or Fisher's information. A canonical link makes
// the two equal.
enum class Curvature : std::uint8_t { none, full, by_class, expected };

// The default members suit a loss with one score for each row.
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

  // The typical size of a score, where that depends on the units of y.
  [[nodiscard]] virtual double score_size() const { return 1; }

  // A loss that is not convex gives its expected curvature for Curvature::full too.
  [[nodiscard]] virtual bool is_convex() const { return true; }

  // Assembles the Hessian, for parameters in column order, from the Grams of Curvature::full.
  [[nodiscard]] virtual Matrix hessian(Matrix grams) const { return grams; }

  // The matrix M in the ridge penalty ½·trace(Θᵀ·A·Θ·M).
  [[nodiscard]] virtual Matrix ridge_coupling() const { return Matrix::Ones(1, 1); }
};

}  // namespace lmfast
