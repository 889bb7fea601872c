// All that a generative fit keeps of its rows. Summaries of different rows merge.
#pragma once

#include "lmfast/data/precision.hpp"
#include "lmfast/pass/class_moments.hpp"

namespace lmfast {

struct ClassSummary {
  Scatter scatter;
  WeightTally weights;
  Vector epsilons;  // of the stored values
  Vector scale;
  Matrix shifts;  // columns by classes; near enough to the means that a variance does not cancel

  // These sums use the weights times unit_scale(weights.most). A class may have no rows.
  Vector totals;
  ClassSums sums;

  // For each of sums.grams, R such that RᵀR is the same sum about the means. It keeps the digits
  // that a Gram matrix loses, for rows that cannot be read again. It may be empty.
  // A short summary has no Gram matrix, and its root has only as many rows as the data.
  Matrix roots;

  // Chunks too small to judge their own rounding leave `epsilons` at 0, and add to this.
  RoundingEvidence evidence;

  // This usually takes one pass. Throws InvalidInput for values that are not finite. With
  // `all_rows`, a pooled summary of fewer rows than columns holds nothing p × p.
  static ClassSummary of(const ArrayView& x, const ArrayView& y, const ArrayView& sample_weight,
                         Index classes, Scatter scatter, bool all_rows);

  // Sets `epsilons` from the evidence, once no more rows are to come.
  void weigh_evidence();

  [[nodiscard]] bool is_short() const {
    return scatter == Scatter::pooled && sums.grams.size() == 0;
  }

  // Returns the summarised rows of positive weight less their means, times the roots of their
  // weights.
  [[nodiscard]] Matrix rows_within(const ArrayView& x, const ArrayView& y,
                                   const Weights& own) const;

  // Gives a short summary its Gram matrix and a square root.
  void lengthen();

  // Returns each class's mean of (x − shift)·scale, or 0 for an empty class.
  [[nodiscard]] Matrix shifted_means() const;

  void drop_empty_classes();

  // Sets `roots`, from the summarised rows themselves wherever a Gram matrix is ill-conditioned.
  void take_roots(const ArrayView& x, const ArrayView& y, const ArrayView& sample_weight);

  void fill_roots();

  void operator+=(ClassSummary other);
  static constexpr Index kMembersInFormat2 = 7;
  static auto members(auto& self) {
    return std::tie(self.scatter, self.weights, self.epsilons, self.scale, self.shifts, self.totals,
                    self.sums, self.roots, self.evidence);
  }

 private:
  [[nodiscard]] Matrix centred_gram(Index block) const;
  void merge_roots(const ClassSummary& other);

  // Restates the sums with the weights times `factor`, and in these coordinates.
  void convert(double factor, const Matrix& new_shifts, const Vector& new_scale);
};

}  // namespace lmfast
