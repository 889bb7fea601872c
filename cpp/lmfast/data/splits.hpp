// Training and held-out rows for cross-validation. Rows that every split treats alike form a part,
// so a summary of each part is enough to assemble any split's.
#pragma once

#include "lmfast/data/weights.hpp"

namespace lmfast {

struct Splits {
  ArrayView parts;     // the part of each row
  ArrayView training;  // splits by parts: how many times a split counts the part
  ArrayView held_out;
  bool scale_penalties = false;  // by each split's share of the weight

  [[nodiscard]] Index count() const { return training.rows; }
  [[nodiscard]] Index part_count() const { return training.cols; }

  [[nodiscard]] Vector part_weights(const Weights& weights) const {
    Vector totals = Vector::Zero(part_count());
    for (Index i = 0; i < parts.rows; ++i) totals[static_cast<Index>(parts(i))] += weights[i];
    return totals;
  }

  [[nodiscard]] double penalty_scale(Index split, const Vector& part_weights) const {
    return scale_penalties ? total(training, split, part_weights) / part_weights.sum() : 1;
  }

  // The weight of `training` or `held_out` in one split.
  static double total(const ArrayView& side, Index split, const Vector& part_weights) {
    double sum = 0;
    for (Index part = 0; part < side.cols; ++part) sum += side(split, part) * part_weights[part];
    return sum;
  }
};

// The weights of one side of a split, in the units of the whole.
class SplitWeights {
 public:
  SplitWeights(const Weights& whole, const ArrayView& parts, const ArrayView& side, Index split)
      : values_(Vector::NullaryExpr(whole.rows(),
                                    [&](Index i) {
                                      return whole[i] / whole.scale() *
                                             side(split, static_cast<Index>(parts(i)));
                                    })),
        weights_(whole.part(whole.rows(), ArrayView::of(values_))) {}
  SplitWeights(const SplitWeights&) = delete;
  SplitWeights& operator=(const SplitWeights&) = delete;

  [[nodiscard]] const Weights& operator*() const { return weights_; }

 private:
  Vector values_;
  Weights weights_;
};

}  // namespace lmfast
