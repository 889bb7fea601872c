#include "lmfast/generative/class_summary.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/generative/within_classes.hpp"
#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/product.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/plan.hpp"
#include "lmfast/problem/rounding.hpp"

namespace lmfast {
namespace {

// One row of each class. A column that is constant within a class is exactly zero about it.
Matrix first_row_of_each_class(const ArrayView& x, const ArrayView& y, const Weights& weights,
                               const Vector& totals) {
  Indices rows(totals.size(), -1);
  for (Index i = 0, wanted = (totals.array() > 0).count(); wanted > 0; ++i) {
    Index& row = rows[static_cast<Index>(y(i))];
    if (row >= 0 || weights[i] == 0) continue;
    row = i;
    --wanted;
  }
  std::ranges::replace(rows, -1, 0);
  return x.gather(rows).transpose();
}

bool in_range(const ClassSums& sums) {
  const auto squares = sums.squares.array();
  return (squares < 1e100 && (squares > 1e-100 || (squares == 0 && sums.sums.array() == 0))).all();
}

Matrix pooled_gram(const ClassSummary& all) {
  const Index cols = all.scale.size();
  Matrix pooled = all.sums.grams.leftCols(cols);
  for (Index first = cols; first < all.sums.grams.cols(); first += cols)
    pooled += all.sums.grams.middleCols(first, cols);
  return pooled;
}

Rounding rounding_of(const ClassSummary& all) {
  return {all.epsilons, all.shifts.cwiseAbs().rowwise().maxCoeff().cwiseProduct(all.scale)};
}

// The rows may be gone when a covariance turns out singular, so their rounding is judged at once.
Vector epsilons_within_classes(const ClassSummary& all, const ArrayView& x,
                               const Weights& weights) {
  const Matrix pooled = pooled_gram(all);
  Rounding rounding = rounding_of(all);
  const Factor factor = cholesky(pooled);
  const double condition =
      factor.rank() < x.cols ? kInfinity : factor.inverse_norm(pooled.diagonal().cwiseSqrt());
  if (rounding.in_doubt(x, weights, pooled, weights.total(), condition))
    rounding.judge(x, weights, pooled, weights.total());
  return rounding.epsilons;
}

// Rotates rows so that they tell no more of the data than their Gram matrix does, since models get
// shared. The rotation makes a fixed sketch of the columns triangular, and only one root of a Gram
// matrix has that property.
Matrix canonical_root(const Matrix& rows) {
  const Index count = rows.rows();
  Matrix sketch = Matrix::Zero(count, count);
  for (Index j = 0, used = 0; j < rows.cols(); ++j) {
    const double norm = rows.col(j).norm();
    if (norm > 0) sketch.col(used++ % count) += ((pseudo_random(j) + 0.5) / norm) * rows.col(j);
  }
  const Matrix q = PivotedQr(std::move(sketch)).apply_q(Matrix::Identity(count, count));
  return product(q.transpose(), rows);
}

}  // namespace

ClassSummary ClassSummary::of(const ArrayView& x, const ArrayView& y,
                              const ArrayView& sample_weight, Index classes, Scatter scatter,
                              bool all_rows) {
  if (x.cols == 0) throw InvalidInput("X has no columns");
  if (Source* source = x.source())
    return source->run<of>(x, y, sample_weight, classes, scatter, false);
  require_rows(y, "y", x.rows);
  const Weights weights(x.rows, sample_weight);
  weights.require_positive();
  ClassSummary all{scatter,
                   weights.tally(),
                   x.epsilons(),
                   Vector::Ones(x.cols),
                   zeros(x.cols, classes)(),
                   class_totals(y, weights, classes)};
  const bool few_rows = all_rows && scatter == Scatter::pooled && is_wide_for_discriminant(x);
  if (few_rows) {
    require_room_for_gram(x, x.rows);
    require_workspace(4 * static_cast<double>(x.rows) * static_cast<double>(x.cols));
  }
  const auto take = [&] {
    all.sums =
        class_sums(x, y, weights, all.shifts, all.scale, few_rows ? Scatter::diagonal : scatter);
  };
  if (scatter == Scatter::indicators) {
    take();
    if (!all.sums.sums.allFinite()) require_finite(x, "X");
    return all;
  }

  all.scale = Standardizer::guess(x, weights, true).scale;
  all.shifts = first_row_of_each_class(x, y, weights, all.totals);
  take();
  if (!in_range(all.sums)) {
    if (!all.sums.squares.allFinite()) require_finite(x, "X");
    all.scale = Standardizer::measure(x, weights, true).scale;
    take();
    if (!all.sums.squares.allFinite())
      throw InvalidInput("the values in a column of X span more than float64 can hold");
  }
  // A shift from an outlying row would cancel in the variance: go again, from the mean.
  const Matrix offsets = all.shifted_means();
  if ((offsets.cwiseProduct(all.sums.sums).array() > 0.999 * all.sums.squares.array()).any()) {
    all.shifts += all.scale.cwiseInverse().asDiagonal() * offsets;
    take();
  }
  if (few_rows) {
    all.roots = canonical_root(all.rows_within(x, y, weights));
  } else if (scatter != Scatter::diagonal && (all_rows || x.rows >= RoundingEvidence::kSampled)) {
    all.epsilons = epsilons_within_classes(all, x, weights);
  } else if (scatter != Scatter::diagonal) {
    all.epsilons.setZero();
    all.evidence = RoundingEvidence::to_store(x, weights);
  }
  return all;
}

void ClassSummary::weigh_evidence() {
  if (evidence.rows == 0) return;
  Rounding rounding = rounding_of(*this);
  rounding.weigh(std::exchange(evidence, {}), pooled_gram(*this), weights.positive, totals.sum());
  epsilons = rounding.epsilons;
}

Matrix ClassSummary::rows_within(const ArrayView& x, const ArrayView& y, const Weights& own) const {
  Matrix rows;
  with_rows_within(*this, x, y, own, sums.squares, -1,
                   [&](const Design& design, const Weights&) { rows = materialize(design); });
  if (own.uniform()) return rows;
  const Indices live = indices_where(x.rows, [&](Index i) { return own[i] > 0; });
  const Vector factors = at(live).unaryExpr([&](Index i) { return std::sqrt(own[i]); });
  return factors.asDiagonal() * rows(at(live), kAll);
}

void ClassSummary::lengthen() {
  if (!is_short()) return;
  const Index cols = scale.size();
  require_workspace(5 * square(static_cast<double>(cols)));
  sums.grams = gram(InputDesign(false, ArrayView::of(roots)), Weights(roots.rows())) +
               product(shifted_means(), sums.sums.transpose());
  const Matrix rows = std::exchange(roots, Matrix::Zero(cols, cols));
  append_rows(roots, rows);
}

Matrix ClassSummary::shifted_means() const {
  return sums.sums * Vector((totals.array() > 0).select(totals.cwiseInverse(), 0)).asDiagonal();
}

void ClassSummary::drop_empty_classes() {
  if (totals.minCoeff() > 0) return;
  const Indices kept = indices_where(totals.size(), [&](Index k) { return totals[k] > 0; });
  for (Matrix* by_class : {&shifts, &sums.sums, &sums.squares})
    *by_class = Matrix((*by_class)(kAll, at(kept)));
  totals = Vector(totals(at(kept)));
  if (scatter != Scatter::by_class) return;
  const Index cols = scale.size();
  for (Matrix* blocks : {&sums.grams, &roots}) {
    if (blocks->size() == 0) continue;
    for (Index k = 0; k < totals.size(); ++k)
      blocks->middleCols(k * cols, cols) = blocks->middleCols(kept[k] * cols, cols);
    *blocks = Matrix(blocks->leftCols(totals.size() * cols));
  }
}

Matrix ClassSummary::centred_gram(Index block) const {
  const Index cols = scale.size();
  const Index count = scatter == Scatter::pooled ? totals.size() : 1;
  return sums.grams.middleCols(block * cols, cols) -
         product(shifted_means().middleCols(block, count),
                 sums.sums.middleCols(block, count).transpose());
}

void ClassSummary::fill_roots() {
  if (roots.size() > 0) return;
  const Index cols = scale.size();
  roots.resizeLike(sums.grams);
  for (Index block = 0; block * cols < roots.cols(); ++block)
    roots.middleCols(block * cols, cols) = square_root(centred_gram(block));
}

void ClassSummary::take_roots(const ArrayView& x, const ArrayView& y,
                              const ArrayView& sample_weight) {
  constexpr double kHarmless = 1e5;  // a condition number
  if (is_short()) return;
  const Index cols = scale.size();
  roots.setZero(sums.grams.rows(), sums.grams.cols());
  for (Index block = 0; block * cols < roots.cols(); ++block) {
    auto root = roots.middleCols(block * cols, cols);
    const Vector norms = sums.grams.middleCols(block * cols, cols).diagonal().cwiseSqrt();
    const Factor factor = cholesky(centred_gram(block));
    if (factor.rank() == (norms.array() > 0).count() && factor.inverse_norm(norms) < kHarmless) {
      root(at(factor.kept), at(factor.kept)) = factor.r;
      continue;
    }
    const Weights all(x.rows, sample_weight);
    with_rows_within(*this, x, y, all, sums.squares, scatter == Scatter::pooled ? -1 : block,
                     [&](const Design& rows, const Weights& own) {
                       root = triangular_factor(rows, own) * std::sqrt(all.scale() / own.scale());
                     });
  }
}

// Two parts' scatters add, plus a term for the gap between means (Chan, Golub and LeVeque, 1979).
void ClassSummary::merge_roots(const ClassSummary& other) {
  const Index cols = scale.size();
  const Index count = scatter == Scatter::pooled ? totals.size() : 1;
  const Eigen::ArrayXd both = (totals + other.totals).cwiseMax(std::numeric_limits<double>::min());
  const Vector shares = (totals.array() * (other.totals.array() / both)).sqrt();
  const Matrix gaps = (shifted_means() - other.shifted_means()) * shares.asDiagonal();
  for (Index block = 0; block * cols < roots.cols(); ++block) {
    Matrix rows(cols + count, cols);
    rows << other.roots.middleCols(block * cols, cols), gaps.middleCols(block, count).transpose();
    Matrix root = roots.middleCols(block * cols, cols);
    append_rows(root, rows);
    roots.middleCols(block * cols, cols) = root;
  }
}

void ClassSummary::convert(double factor, const Matrix& new_shifts, const Vector& new_scale) {
  const Index cols = scale.size();
  const Vector ratios = new_scale.cwiseQuotient(scale);
  totals *= factor;
  sums.sums = factor * ratios.asDiagonal() * sums.sums;
  sums.squares = ratios.asDiagonal() * Matrix(factor * ratios.asDiagonal() * sums.squares);
  for (Index first = 0; first < sums.grams.cols(); first += cols) {
    auto gram = sums.grams.middleCols(first, cols);
    gram = Matrix(factor * ratios.asDiagonal() * gram) * ratios.asDiagonal();
    if (roots.size() > 0)
      roots.middleCols(first, cols) *= (std::sqrt(factor) * ratios).asDiagonal();
  }
  for (Index k = 0; k < totals.size(); ++k) {
    if (totals[k] == 0) continue;
    const Vector step = (shifts.col(k) - new_shifts.col(k)).cwiseProduct(new_scale);
    const Vector midway = sums.sums.col(k) + (totals[k] / 2 * step);
    sums.sums.col(k) += totals[k] * step;
    sums.squares.col(k) += 2 * step.cwiseProduct(midway);
    for (Index j = 0; j < cols && sums.grams.size() > 0; ++j)
      sums.grams.col((scatter == Scatter::by_class ? k * cols : 0) + j) +=
          (step[j] * midway) + (midway[j] * step);
  }
  shifts = new_shifts;
  scale = new_scale;
}

void ClassSummary::operator+=(ClassSummary other) {
  lengthen();
  other.lengthen();
  const double unit = unit_scale(std::max(weights.most, other.weights.most));
  const double factor = unit / unit_scale(weights.most);
  const double other_factor = unit / unit_scale(other.weights.most);
  Matrix centres = shifts;
  Vector common = scale;
  if (scatter != Scatter::indicators) {
    const Matrix offsets = scale.cwiseInverse().asDiagonal() * shifted_means();
    const Matrix other_offsets = other.scale.cwiseInverse().asDiagonal() * other.shifted_means();
    for (Index k = 0; k < totals.size(); ++k) {
      const double added = other_factor * other.totals[k];
      if (added == 0) continue;
      const double share = added / ((factor * totals[k]) + added);
      centres.col(k) = share > 0.5 ? other.shifts.col(k) : shifts.col(k);
      centres.col(k) += ((1 - share) * (shifts.col(k) - centres.col(k) + offsets.col(k))) +
                        (share * (other.shifts.col(k) - centres.col(k) + other_offsets.col(k)));
    }
    // A column of zeros says nothing of its scale.
    const auto zeros = [](const ClassSummary& part, Index j) {
      return part.shifts.row(j).isZero(0) && part.sums.squares.row(j).isZero(0);
    };
    for (Index j = 0; j < common.size(); ++j) {
      if (zeros(*this, j) || (other.scale[j] < scale[j] && !zeros(other, j)))
        common[j] = other.scale[j];
    }
  }
  const bool rooted = roots.size() > 0 || other.roots.size() > 0;
  if (rooted) {
    fill_roots();
    other.fill_roots();
  }
  convert(factor, centres, common);
  other.convert(other_factor, centres, common);
  if (rooted) merge_roots(other);
  evidence.merge_stored(std::move(other.evidence), weights.positive, other.weights.positive);
  weights += other.weights;
  epsilons = epsilons.cwiseMax(other.epsilons);
  totals += other.totals;
  sums += other.sums;
}

}  // namespace lmfast
