// Designs made from another design, without copying it.
#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast {

// At least `rows` rows (or all), in short runs from all over the data. Real rows are sorted, so the
// runs are spread evenly; they are jittered, so that no period in the data can hide from them.
class SampledDesign final : public Design {
 public:
  SampledDesign(const Design& whole, Index rows);

  void pack(RowRange range, MatrixRef out) const override;

  // The sampled rows of a one-column array that goes with the whole design. Empty if it is.
  [[nodiscard]] Matrix gather(const ArrayView& values) const;

 private:
  static constexpr Index kRun = 16;

  // Calls visit(rows of the whole design, offset in the range).
  template <class Visit>
  void for_each_run(RowRange range, const Visit& visit) const;

  const Design& whole_;
};

// Z·T, for a small matrix T.
class TransformedDesign final : public Design {
 public:
  TransformedDesign(const Design& source, const Matrix& transform)
      : Design(source.rows(), transform.cols()), source_(source), transform_(transform) {}

  void pack(RowRange range, MatrixRef out) const override;

 private:
  const Design& source_;
  const Matrix& transform_;
};

}  // namespace lmfast
