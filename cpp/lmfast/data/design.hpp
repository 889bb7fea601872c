// A design is a matrix Z that exists only block by block. Passes read all data through it.
#pragma once

#include "lmfast/array/table.hpp"
#include "lmfast/data/standardizer.hpp"

namespace lmfast {

// An array, with the coordinates to read it in.
struct Standardized {
  ArrayView values;
  Standardizer coordinates;

  static Standardized as_given(const ArrayView& x) { return {x, Standardizer::identity(x.cols)}; }
  [[nodiscard]] Standardized unshifted() const { return {values, coordinates.unshifted()}; }

  void pack(RowRange range, double* out, Index stride) const {
    values.pack(range, coordinates.shift.data(), coordinates.scale.data(), out, stride);
  }
  void pack(std::span<const Index> picked, double* out, Index stride) const {
    values.pack(picked, coordinates.shift.data(), coordinates.scale.data(), out, stride);
  }

  static auto members(auto& self) { return std::tie(self.values, self.coordinates); }
};

// The memory that holds these rows.
Lookahead lookahead_of(const ArrayView& x, RowRange range);

// A design that is just [1, X, Y], or its indicators. The ones and the targets Y are optional.
struct DesignParts {
  bool intercept = false;
  const Standardized* x = nullptr;  // null for any other design
  const Standardized* targets = nullptr;
  bool indicators = false;

  [[nodiscard]] bool sparse() const { return x != nullptr && is_sparse(x->values); }
};

class Design : public Portable, Uncopyable {
 public:
  Design(Index rows, Index cols, Source* source = nullptr)
      : rows_(rows), cols_(cols), source_(source) {}

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return cols_; }

  // If this is not null, passes must go through it.
  [[nodiscard]] Source* source() const { return source_; }

  // Writes the rows into the top of `out`.
  virtual void pack(RowRange range, MatrixRef out) const = 0;

  // Packs likewise the rows listed in `picked`.
  virtual void pack_picked(std::span<const Index> picked, MatrixRef out) const;

  // The memory that packing the rows will read.
  [[nodiscard]] virtual Lookahead lookahead(RowRange /*range*/) const { return {}; }

  [[nodiscard]] virtual DesignParts parts() const { return {}; }

 private:
  Index rows_;
  Index cols_;
  Source* source_;
};

// Z = [1, X, Y]. The ones and the targets Y are optional. It keeps references to X and Y.
class InputDesign final : public Design {
 public:
  InputDesign(bool intercept, const Standardized& x, const Standardized* targets = nullptr);
  // Reads X as given, with no shift or scale.
  InputDesign(bool intercept, const ArrayView& x);
  InputDesign(bool intercept, Standardized&& x, const Standardized* targets = nullptr) = delete;

  void pack(RowRange range, MatrixRef out) const override;
  void pack_picked(std::span<const Index> picked, MatrixRef out) const override;
  [[nodiscard]] Lookahead lookahead(RowRange range) const override {
    return lookahead_of(x_.values, range);
  }
  [[nodiscard]] DesignParts parts() const override { return {first_x_ > 0, &x_, targets_}; }
  void serialize(Writer& out) const override;

 private:
  template <class Rows>
  void pack_rows(Rows rows, Index count, MatrixRef out) const;

  Index first_x_;
  Standardized given_;  // what x_ refers to, if it was not passed
  const Standardized& x_;
  const Standardized* targets_;
};

}  // namespace lmfast
