#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast {

// At least `rows` rows (or all), in short runs from all over the data. Real rows are sorted, so the
// runs are spread evenly; they are jittered, so that no period in the data can hide from them.
class SampledDesign final : public Design {
 public:
  SampledDesign(const Design& whole, Index rows);

  void pack(RowRange range, MatrixRef out) const override;

  // Copies the sampled rows of a one-column array of the whole design. An empty one stays empty.
  [[nodiscard]] Matrix gather(const ArrayView& values) const;

 private:
  static constexpr Index kRun = 16;

  // Calls visit(rows of the whole design, offset in the range).
  template <class Visit>
  void for_each_run(RowRange range, const Visit& visit) const;

  const Design& whole_;
};

// The listed rows of another design.
class PickedRows final : public Design {
 public:
  PickedRows(const Design& whole, const Indices& rows)
      : Design(count_of(rows), whole.cols()), whole_(whole), picked_(rows) {}

  void pack(RowRange range, MatrixRef out) const override {
    whole_.pack_picked(picked_.subspan(range.first, range.count), out);
  }

 private:
  const Design& whole_;
  std::span<const Index> picked_;
};

// Returns 1 if x is positive and else 0, or NaN if x is not finite, so that passes notice.
template <class T>
T indicator(T x) {
  return (x > 0 ? T{} + 1.0 : T{}) + (0.0 * x);
}

// The design with indicator() applied to each value of another.
class IndicatorDesign final : public Design {
 public:
  explicit IndicatorDesign(const Design* source)
      : Design(source->rows(), source->cols()), source_(*source) {}

  void pack(RowRange range, MatrixRef out) const override;
  [[nodiscard]] Lookahead lookahead(RowRange range) const override {
    return source_.lookahead(range);
  }
  [[nodiscard]] DesignParts parts() const override {
    DesignParts same = source_.parts();
    same.indicators = true;
    return same;
  }

 private:
  const Design& source_;
};

// Some of the columns of [1, X]. The ones are optional.
class ColumnSubset final : public Design {
 public:
  ColumnSubset(bool intercept, const Standardized& x, const Indices& columns)
      : Design(x.values.rows, count_of(columns), x.values.source()),
        first_x_(Index{intercept}),
        x_(x),
        columns_(columns) {}

  void pack(RowRange range, MatrixRef out) const override;
  void serialize(Writer& out) const override;

 private:
  Index first_x_;
  const Standardized& x_;
  const Indices& columns_;
};

Matrix materialize(const Design& design);

// A copy of another design's values, for passes that would otherwise pack them again and again.
class PackedCopy : Uncopyable {
 public:
  explicit PackedCopy(const Design& original)
      : values_(materialize(original)), design_(false, ArrayView::of(values_)) {}

  [[nodiscard]] const Design& design() const { return design_; }

 private:
  Matrix values_;
  InputDesign design_;
};

// Z·T, for a small matrix T. A column of T that just picks one of Z costs no arithmetic.
class TransformedDesign final : public Design {
 public:
  TransformedDesign(const Design& base, const Matrix& transform);

  void pack(RowRange range, MatrixRef out) const override;
  void serialize(Writer& out) const override;

 private:
  const Design& base_;
  const Matrix& transform_;
  Indices origins_;  // where each column is found in [Z, Z·mixes_]
  Matrix mixes_;
};

}  // namespace lmfast
