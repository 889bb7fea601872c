// The rounding that the columns of a design carry, which decides what counts as a dependency.
//
// It starts out as that of the columns' types. Where that leaves the rank in doubt, it is judged
// again from the values: whole numbers in float32 are exact, and widening a column does not undo
// its rounding.
#pragma once

#include "lmfast/data/precision.hpp"
#include "lmfast/data/weights.hpp"

namespace lmfast {

struct Rounding {
  Vector epsilons;
  Vector origin;            // working value + origin = stored value · scale
  Index exact_columns = 0;  // leading columns that have no rounding

  // Below, `gram` is that of the working columns, and its rows have `total_weight`.

  // Returns the column norms, with 0 for exact columns: being eliminated first, they do not count.
  [[nodiscard]] Vector norms(const ConstMatrixRef& gram) const;

  // Returns the budgets of the rank rule (linalg/rank.hpp) for columns of these norms.
  [[nodiscard]] Vector budgets(const Vector& norms, double total_weight) const;

  // Whether the rounding of a narrower type could explain a direction of x, whose Gram matrix has
  // this condition number.
  [[nodiscard]] bool in_doubt(const ArrayView& x, const Weights& weights,
                              const ConstMatrixRef& gram, double total_weight,
                              double condition) const;

  // Sets `epsilons` from the values of x, the inexact columns. Returns whether any changed.
  bool judge(const ArrayView& x, const Weights& weights, const ConstMatrixRef& gram,
             double total_weight);

  // Adds what is known of further rows, which came too few at a time to be judged then.
  void weigh(const RoundingEvidence& evidence, const ConstMatrixRef& gram, Index rows,
             double total_weight);

  // Takes back the rounding of widened columns that only finer ones depend on. A square was
  // computed from a latitude as it is, so it has the same rounding, which therefore explains
  // nothing.
  void confirm(const Vector& declared, const ConstMatrixRef& gram, Index rows, double total_weight);

  static auto members(auto& self) {
    return std::tie(self.epsilons, self.origin, self.exact_columns);
  }
};

// A direction is clear of the rank rule if its squared budget is at most this share of its length².
inline constexpr double kRankMargin = 0.1;

}  // namespace lmfast
