// Working coordinates z = (x − shift)·scale, in which every column has a size near 1 and sits near
// zero. Shifting before any product keeps timestamps from cancelling. The scales are powers of two,
// so they add no rounding, and they keep squares of huge and tiny values in range.
#pragma once

#include <optional>

#include "lmfast/data/weights.hpp"

namespace lmfast {

// A value this many typical deviations from the middle of its column makes its row far-out.
inline constexpr double kFarOut = 100;

// Nine values of each column, from all over its rows of positive weight.
struct Sketch {
  static constexpr int kValues = 9;
  Matrix values;  // each column in rising order
  Index rows = 0;

  static Sketch of(const ArrayView& x, const Weights& weights);

  // Keeps nine of the eighteen values, evenly spaced by the rows that they stand for.
  void operator+=(const Sketch& other);
  static auto members(auto& self) { return std::tie(self.values, self.rows); }
};

struct Standardizer {
  Vector shift;
  Vector scale;

  static Standardizer identity(Index cols) { return {Vector::Zero(cols), Vector::Ones(cols)}; }

  // Guesses from nine rows. The shift is a median, which outliers do not move and which leaves a
  // constant column exactly zero. Without `center` it is 0.
  static Standardizer guess(const ArrayView& x, const Weights& weights, bool center);
  static Standardizer guess(const Sketch& x, bool center);

  // Reads every row, for the rare data that defeat the guess. The shift moves to the mean only if
  // the median is far from it: one huge value would drag the mean past all the others.
  static Standardizer measure(const ArrayView& x, const Weights& weights, bool center);

  // These convert parameters between working coordinates and the given units, keeping the scores.
  // If `params` has one more row than there are columns, its first row is the intercept.
  [[nodiscard]] Matrix to_given(Matrix params) const;
  [[nodiscard]] Matrix to_working(Matrix params) const;

  // Takes rows of [1, Z], or any combinations of them, from other coordinates to these. Without
  // the ones, neither may have a shift.
  void convert(MatrixRef rows, const Standardizer& from) const;

  // Does the same to both sides of their Gram matrix, which may be folded.
  [[nodiscard]] Matrix converted_gram(const Matrix& gram, const Standardizer& from) const;

  [[nodiscard]] Standardizer unshifted() const { return {Vector::Zero(shift.size()), scale}; }

  [[nodiscard]] Standardizer followed_by(const Standardizer& others) const;
  [[nodiscard]] Standardizer segment(Index first, Index count) const {
    return {shift.segment(first, count), scale.segment(first, count)};
  }

  static auto members(auto& self) { return std::tie(self.shift, self.scale); }
};

// Returns weights that shrink each far-out row (a sentinel value, say) so that it cannot hide the
// others, which changes no rank. Returns nothing if there is no such row, or too few others.
std::optional<DerivedWeights> downweight_far_rows(const ArrayView& x, const Weights& weights,
                                                  bool center);

[[noreturn]] inline void refuse_overflow() {
  throw InvalidInput("the values in a column of X or y span more than float64 can hold");
}

// Whether a column's weighted sum of squares is in range, and would lose little to centring.
inline bool well_standardized(double total_weight, double sum, double squares) {
  return squares > 1e-60 && squares < 1e60 &&
         (sum == 0 || square(sum) <= 0.99 * total_weight * squares);
}

// Tests each column of a Gram matrix, which starts with the ones if there is an intercept.
bool well_standardized(const Matrix& gram, bool intercept);

}  // namespace lmfast
