// A design held column by column, for solvers that move one coordinate at a time.
#pragma once

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/data/sparse_block.hpp"

namespace lmfast {

class ColumnStore : Uncopyable {
 public:
  // It keeps a reference to `dense`.
  explicit ColumnStore(const Matrix& dense) : dense_(&dense), slots_(first_indices(dense.cols())) {}

  // Holds [1, X] for a sparse X, whose columns are the rows `origins` of `transposed`. Only the
  // columns that a shift fills are copied densely.
  ColumnStore(bool intercept, const Standardized& x, SparseRows transposed, Indices origins)
      : dense_(&copy_),
        slots_(Index{intercept} + x.values.cols, -1),
        sparse_(transposed),
        origins_(std::move(origins)),
        entries_(x.values.table->entries_per_row() * static_cast<double>(x.values.rows)),
        scale_(x.coordinates.scale.data()),
        first_x_(Index{intercept}) {
    const Indices dense = SparseLayout({intercept, &x}).dense;
    copy_ = materialize(ColumnSubset(intercept, x, dense));
    for (Index slot = 0; slot < count_of(dense); ++slot) slots_[dense[slot]] = slot;
  }

  [[nodiscard]] Index rows() const { return dense_->rows(); }
  [[nodiscard]] Index cols() const { return count_of(slots_); }

  // What one of the operations below costs, in multiply-adds.
  [[nodiscard]] double column_cost() const {
    if (sparse_.starts == nullptr) return static_cast<double>(8 * rows());
    return 50 + (20 * entries_ / static_cast<double>(cols()));
  }

  // zⱼ·v
  [[nodiscard]] double dot(Index j, const Eigen::Ref<const Vector>& v) const {
    if (slots_[j] >= 0) return dense_->col(slots_[j]).dot(v);
    const Index column = origins_[j - first_x_];
    return scale_[j - first_x_] * sparse_dot(sparse_, column, v.data());
  }

  // Σ weights·zⱼ²
  [[nodiscard]] double squares(Index j, const Eigen::Ref<const Vector>& weights) const {
    if (slots_[j] >= 0) return dense_->col(slots_[j]).cwiseAbs2().dot(weights);
    double sum = 0;
    for_each_entry(j, [&](Index i, double z) { sum += z * z * weights[i]; });
    return sum;
  }

  // out += step·zⱼ
  void add(Index j, double step, Eigen::Ref<Vector> out) const {
    if (slots_[j] < 0) return for_each_entry(j, [&](Index i, double z) { out[i] += step * z; });
    out += step * dense_->col(slots_[j]);
  }

  // out += step·weights ∘ zⱼ
  void add(Index j, double step, const Eigen::Ref<const Vector>& weights,
           Eigen::Ref<Vector> out) const {
    if (slots_[j] < 0)
      return for_each_entry(j, [&](Index i, double z) { out[i] += step * z * weights[i]; });
    out += step * dense_->col(slots_[j]).cwiseProduct(weights);
  }

 private:
  template <class Visit>
  void for_each_entry(Index j, const Visit& visit) const {
    const Index column = origins_[j - first_x_];
    const double scale = scale_[j - first_x_];
    const auto [starts, rows, values] = sparse_;
#pragma GCC unroll 4
    for (Index k = starts[column]; k < starts[column + 1]; ++k) visit(rows[k], values[k] * scale);
  }

  Matrix copy_;
  const Matrix* dense_;
  Indices slots_;  // in dense_, or −1
  SparseRows sparse_;
  Indices origins_;
  double entries_ = 0;
  const double* scale_ = nullptr;
  Index first_x_ = 0;
};

}  // namespace lmfast
