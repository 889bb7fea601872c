#include "lmfast/method/large_columns.hpp"

#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/product.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// Picks the columns whose entries, relative to their penalty, are a hundred times the typical ones,
// largest first; and then nearly full columns, as far as there is room for them.
Indices choose_large_columns(const Regressors& x) {
  constexpr Index kMaxFull = 64;
  const ArrayView& values = x.columns().values;
  const Index most = std::clamp<Index>((1 << 24) / values.rows, kMaxFull, 512);
  Vector sizes = Vector::Zero(values.cols);
  Eigen::VectorXi stored = Eigen::VectorXi::Zero(values.cols);
  for (Index i = 0; i < values.rows; ++i) {
    values.table->for_each_stored(i, [&](Index j, double value) {
      sizes[j] = std::max(sizes[j], std::abs(value));
      ++stored[j];
    });
  }
  sizes.array() /= x.penalty_roots().array().max(1e-150);
  Indices chosen = indices_where(values.cols, [&](Index j) { return sizes[j] > 0; });
  if (chosen.empty()) return first_indices(x.first_slope());
  const auto larger = [&](Index a, Index b) {
    return std::tie(sizes[b], a) < std::tie(sizes[a], b);
  };
  const auto middle = chosen.begin() + (count_of(chosen) / 2);
  std::ranges::nth_element(chosen, middle, larger);
  const double threshold = 100 * sizes[*middle];
  const auto large = [&](Index j) { return sizes[j] > threshold; };
  std::erase_if(chosen,
                [&](Index j) { return !large(j) && 4 * Index{stored[j]} < 3 * values.rows; });
  std::ranges::sort(chosen, larger);
  const Index room = std::clamp<Index>(std::ranges::count_if(chosen, large), kMaxFull, most);
  chosen.resize(std::min(count_of(chosen), room));
  for (Index& j : chosen) j += x.first_slope();
  if (x.intercept()) chosen.push_back(0);
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace

LargeColumns::LargeColumns(const Regressors& x)
    : indices_(choose_large_columns(x)), columns_(x.columns()), ridge_(x.ridge()) {
  Indices penalized = indices_;
  std::erase_if(penalized, [&](Index j) { return !(ridge_[j] > 1e-200); });
  if (penalized.size() < 2) return;
  const ColumnSubset subset(x.intercept(), x.columns(), penalized);
  const Matrix triangle = triangular_factor(subset, x.weights());
  const Index count = triangle.cols();
  const Vector norms = triangle.colwise().norm();
  if (!triangle.allFinite() || Factor{first_indices(count), triangle}.inverse_norm(norms) < 1e4)
    return;

  // The rotation is in units that make the ridge ‖θ‖².
  const Vector roots = Vector(ridge_(at(penalized))).cwiseSqrt();
  const Matrix rotation =
      rotation_to_singular_vectors(triangle * roots.cwiseInverse().asDiagonal());
  backward_ = roots.cwiseInverse().asDiagonal() * rotation;
  const Vector scales = (product(triangle, backward_).colwise().norm().transpose().cwiseMax(1) /
                         std::sqrt(x.weights().total()))
                            .unaryExpr(&unit_scale);
  backward_ *= scales.asDiagonal();
  forward_ = scales.cwiseInverse().asDiagonal() * rotation.transpose() * roots.asDiagonal();
  values_ = product(materialize(subset), backward_);
  ridge_(at(penalized)) = scales.cwiseAbs2();
  rotated_ = std::move(penalized);
  replace_columns(x.first_slope());
}

void LargeColumns::replace_columns(Index first_slope) {
  const ArrayView given = columns_.values;
  Indices places(given.cols, -1);
  for (Index k = 0; k < count_of(rotated_); ++k) places[rotated_[k] - first_slope] = k;
  std::vector<DenseRun> runs;
  for (Index j = 0; j < given.cols; ++j) {
    const bool rotated = places[j] >= 0;
    const ArrayView column = rotated ? ArrayView::of(values_.col(places[j])) : given.column(j);
    if (column.given()) runs.push_back({j, column});
    if (!rotated) continue;
    columns_.coordinates.shift[j] = 0;
    columns_.coordinates.scale[j] = 1;
  }
  const SparseRows& sparse = given.table->sparse();
  others_.starts = {0};
  for (Index i = 0; i < given.rows; ++i) {
    for (Index k = sparse.starts[i]; k < sparse.starts[i + 1]; ++k) {
      if (places[sparse.columns[k]] >= 0) continue;
      others_.columns.push_back(sparse.columns[k]);
      others_.values.push_back(sparse.values[k]);
    }
    others_.starts.push_back(count_of(others_.values));
  }
  columns_.values = table_.emplace(given.rows, given.cols, std::move(runs), others_.rows()).view();
}

Matrix LargeColumns::rotate(Matrix params) const {
  if (table_) params(at(rotated_), kAll) = product(forward_, Matrix(params(at(rotated_), kAll)));
  return params;
}

Matrix LargeColumns::unrotate(Matrix params) const {
  if (table_) params(at(rotated_), kAll) = product(backward_, Matrix(params(at(rotated_), kAll)));
  return params;
}

}  // namespace lmfast
