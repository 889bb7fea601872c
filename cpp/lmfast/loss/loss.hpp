// A loss is a model's negative log-likelihood as a function of each row's scores. Passes, solvers
// and the separation check know a model only through this interface, one call per block.
#pragma once

#include <memory>

#include "lmfast/data/block.hpp"
#include "lmfast/data/derived_designs.hpp"

namespace lmfast {

struct LossTotals {
  double loss = 0;
  double curvature = 0;  // Σ of the second derivative by score, averaged over the scores
  // Evidence about separation, over rows of positive weight:
  double least_margin = kInfinity;  // by which the true class wins, without the offset
  double least_miss = kInfinity;    // of w·q², for the probability q of a wrong class

  void operator+=(const LossTotals& other) {
    loss += other.loss;
    curvature += other.curvature;
    least_margin = std::min(least_margin, other.least_margin);
    least_miss = std::min(least_miss, other.least_miss);
  }
};

// The data are separated if some v ≠ 0 has side·(row·v) ≥ 0 for every row with a miss, and
// row·v = 0 where the side is 0. The rows belong to `design`, or else to the fit's own design.
struct Constraints {
  std::unique_ptr<Design> design;
  Vector side;
  Vector miss;  // w·q at the current parameters, never quite 0 unless w is

  static simd::Packet miss_of(simd::Packet w, simd::Packet q) {
    return w > 0 ? simd::max(w * q, simd::broadcast(1e-300)) : simd::Packet{};
  }
};

class Loss {
 public:
  Loss() = default;
  Loss(const Loss&) = delete;
  Loss& operator=(const Loss&) = delete;
  virtual ~Loss() = default;

  [[nodiscard]] virtual const Weights& weights() const = 0;

  // Scores per row. The parameters are a matrix with a column for each.
  [[nodiscard]] virtual Index width() const = 0;

  // The Hessian is put together from this many weighted Gram matrices.
  [[nodiscard]] virtual Index grams() const = 0;
  [[nodiscard]] virtual Matrix hessian(Matrix grams_side_by_side) const = 0;

  // Overwrites the padded `scores` with the derivative of the loss by each. If `roots` has columns,
  // writes the square roots of the row weights of each Gram matrix there.
  virtual LossTotals differentiate(RowRange rows, MatrixRef scores, MatrixRef roots) const = 0;

  // The total weight of each class.
  [[nodiscard]] virtual const Vector& class_weights() const = 0;

  // The loss of the sampled rows, in the same units.
  [[nodiscard]] virtual std::unique_ptr<Loss> sampled(const SampledDesign& sample) const = 0;

  [[nodiscard]] virtual Constraints constraints(const Design& design,
                                                const Matrix& params) const = 0;
};

}  // namespace lmfast
