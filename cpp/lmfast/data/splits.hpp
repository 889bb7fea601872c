// Training and held-out rows for cross-validation. Rows that every split treats alike form a part,
// so a summary of each part is enough to assemble any split's.
#pragma once

#include "lmfast/data/labels.hpp"

namespace lmfast {

struct Splits {
  ArrayView parts;     // the part of each row
  ArrayView training;  // splits by parts: how many times a split counts the part
  ArrayView held_out;
  bool scale_penalties = false;  // by each split's share of the weight

  [[nodiscard]] Index count() const { return training.rows; }
  [[nodiscard]] Index part_count() const { return training.cols; }

  [[nodiscard]] Vector part_weights(const Weights& weights) const {
    return parts.given() ? class_totals(parts, weights, part_count()) : Vector();
  }

  // Returns the row weights of one split, where `side` is `training` or `held_out`.
  [[nodiscard]] DerivedWeights weights_of(const ArrayView& side, Index split,
                                          const Weights& whole) const {
    const Vector counts = side.gather({split}).transpose();
    return {whole,
            RowValues::of<weights_by_class>(parts.source(), parts.rows, 1, parts, whole, counts)};
  }

  [[nodiscard]] double penalty_scale(Index split, const Vector& part_weights) const {
    return scale_penalties ? total(training, split, part_weights) / part_weights.sum() : 1;
  }

  // Returns the total weight of one split, where `side` is `training` or `held_out`.
  static double total(const ArrayView& side, Index split, const Vector& part_weights) {
    double sum = 0;
    for (Index part = 0; part < side.cols; ++part) sum += side(split, part) * part_weights[part];
    return sum;
  }
};

}  // namespace lmfast
