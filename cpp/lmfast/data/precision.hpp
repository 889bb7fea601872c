#pragma once

#include "lmfast/data/standardizer.hpp"

namespace lmfast {

// What some rows show of how each column was rounded. It merges, so that many small chunks show as
// much as one large one.
struct RoundingEvidence {
  static constexpr Index kSampled = 192;

  Index rows = 0;
  Vector declared;  // the epsilon of each column's type
  Vector by_bits;   // the epsilon that the bits of all the values suggest
  Matrix sample;    // up to kSampled rows, in which to look for grids

  static RoundingEvidence of(const ArrayView& x, const Weights& weights);

  // Returns for each column the epsilon of the type that its values were once rounded to, whatever
  // type holds them; or 0 if they are short enough to be exact, as years and dummies are.
  [[nodiscard]] Vector epsilons() const;

  [[nodiscard]] RoundingEvidence select(const Indices& columns) const;

  void operator+=(const RoundingEvidence& other);

  // A summary that gets stored must not hold values for longer than it has to. So once it has
  // kSampled rows, its sample is judged and dropped. This begins such evidence.
  static RoundingEvidence to_store(const ArrayView& x, const Weights& weights);

  // This merges the evidence of two such summaries, which have these numbers of rows.
  void merge_stored(RoundingEvidence other, Index own_rows, Index other_rows);

  static auto members(auto& self) {
    return std::tie(self.rows, self.declared, self.by_bits, self.sample);
  }

 private:
  void judge_and_drop_sample();
};

inline Vector epsilons_by_value(const ArrayView& x, const Weights& weights) {
  return RoundingEvidence::of(x, weights).epsilons();
}

// A quick test on a few values. If it returns false, no column was rounded to float16.
bool may_be_float16(const Sketch& x);

}  // namespace lmfast
