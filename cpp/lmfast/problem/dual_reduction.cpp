#include "lmfast/problem/dual_reduction.hpp"

#include <algorithm>
#include "lmfast/base/double_double.hpp"
#include "lmfast/data/precision.hpp"

#include "lmfast/pass/gram.hpp"

namespace lmfast {

namespace {

// Shifts each row so that all columns but the last become Householder contrasts, which span the
// centred columns and are as well conditioned as those.
void take_contrasts(MatrixRef a) {
  const Vector last = a.col(a.cols() - 1);
  Vector origin = Vector::Zero(a.rows());
  for (const auto column : a.colwise()) origin += column - last;
  const auto count = static_cast<double>(a.cols());
  origin /= count + std::sqrt(count);
  for (auto column : a.colwise()) column = (column - last) - origin;
}

// aᵀ·b, summed in double-double arithmetic.
Matrix exact_cross(const Matrix& a, const Matrix& b) {
  Matrix out(a.cols(), b.cols());
  parallel_for(b.cols(), [&](Index j) {
    for (Index i = 0; i < a.cols(); ++i) {
      DoubleDouble<double> sum;
      for (Index k = 0; k < a.rows(); ++k) sum += exact_product(a(k, i), b(k, j));
      out(i, j) = sum.rounded();
    }
  });
  return out;
}

}  // namespace

// The design Xᵀ, with a row for each feature and a column for each observation of positive weight.
// With an intercept, the columns are the contrasts of those observations.
class DualReduction::Transposed final : public Design {
 public:
  Transposed(const DualReduction& dual, bool unit_free)
      : Design(dual.transposed_.values.rows, count_of(dual.live_)),
        dual_(dual),
        unit_free_(unit_free) {}

  void pack(RowRange range, MatrixRef out) const override {
    auto a = out.topRows(range.count);
    const ArrayView& x = dual_.transposed_.values;
    if (cols() == x.cols) {
      dual_.transposed_.pack(range, a.data(), a.outerStride());
    } else {
      a = Matrix::NullaryExpr(range.count, cols(), [&](Index i, Index j) {
        return x(range.first + i, dual_.live_[j]) * dual_.scale_;
      });
    }
    const Vector stored_norms = unit_free_ ? Vector(a.rowwise().stableNorm()) : Vector();
    if (dual_.intercept_) take_contrasts(a);
    if (dual_.stretch_.size() > 0) {
      Vector stretch = dual_.stretch_.segment(range.first, range.count);
      if (unit_free_) stretch = stretch.cwiseSign();
      a.array().colwise() *= stretch.array();
    }
    if (unit_free_) {
      const Vector budgets = rounding_budget(dual_.epsilons_.segment(range.first, range.count),
                                             stored_norms, a.rowwise().stableNorm());
      a.array().colwise() /= (budgets.array() > 0).select(budgets, 1.0).array().eval();
    }
  }

  [[nodiscard]] Lookahead lookahead(RowRange range) const override {
    return InputDesign(false, dual_.transposed_).lookahead(range);
  }

 private:
  const DualReduction& dual_;
  bool unit_free_;
};

DualReduction::DualReduction(const Problem& problem)
    : transposed_(Standardized::as_given(problem.x.transposed())),
      intercept_(problem.intercept),
      stretch_(problem.penalty.ridge_units()) {
  const ArrayView& x = problem.x;
  const Weights& weights = problem.weights();
  for (Index j = 0; j < stretch_.size(); ++j) {
    if (stretch_[j] == 0) free_.push_back(j);
    stretch_[j] = stretch_[j] > 0 ? 1 / stretch_[j] : 0;
  }
  double largest = 0;
  live_ = indices_where(x.rows, [&](Index i) { return weights[i] > 0; });
  for (const Index i : {live_.front(), live_.back()}) {
    for (Index j = 0; j < x.cols; ++j)
      largest = std::max(largest, std::abs(x(i, j)) * (stretch_.size() > 0 ? stretch_[j] : 1));
  }
  scale_ = unit_scale(largest);
  transposed_.coordinates.scale *= scale_;
  find_basis(x, weights);
  if (free_.empty()) return;
  Matrix all(x.rows, coordinates_.cols() + count_of(free_));
  all << coordinates_, x.transposed().gather(free_).transpose();
  coordinates_ = std::move(all);
}

Problem DualReduction::reduced(const Problem& problem) const {
  Penalty same{.l2 = problem.penalty.l2, .firth = problem.penalty.firth};
  if (!free_.empty()) {
    same.factors.setOnes(coordinates_.cols());
    same.factors.tail(count_of(free_)).setZero();
  }
  return {ArrayView::of(coordinates_),
          problem.family,
          intercept_,
          std::move(same),
          {.dispersion = problem.covariance.dispersion}};
}

void DualReduction::find_basis(const ArrayView& x, const Weights& weights) {
  const Index count = count_of(live_);
  const Weights features(x.cols);
  const Matrix kernel = gram(Transposed(*this, false), features);
  if (count < x.rows || !kernel.allFinite()) require_finite(x, "X");
  if (!kernel.allFinite()) throw InvalidInput("the values of X span more than float64 can hold");
  coordinates_ = Matrix::Zero(x.rows, 0);
  if (try_cholesky(kernel, first_indices(count - Index{intercept_}))) return;

  // Rows depend on each other, or a few features in large units hide the rest. Each feature's
  // rounding has norm 1 here, which leaves about √(p / n) on each observation.
  epsilons_ = epsilons_by_value(x, weights).cwiseMax(kEpsilon);
  const double noise = 1 + std::sqrt(static_cast<double>(x.cols) / static_cast<double>(count));
  const Dependence dependence = reveal_rank(triangular_factor(Transposed(*this, true), features),
                                            Vector::Constant(count, noise), 0);
  unit_free_ = dependence.factor;
  if (!try_cholesky(kernel, dependence.factor.kept)) factor_graded(dependence);
}

bool DualReduction::try_cholesky(const Matrix& kernel, const Indices& basis) {
  constexpr double kLimit = 1e6;  // leaves ten digits
  const Matrix gram = kernel(at(basis), at(basis));
  Factor factor = cholesky(gram);
  if (factor.rank() < gram.cols() || factor.inverse_norm(gram.diagonal().cwiseSqrt()) > kLimit)
    return false;
  factor.kept = basis;
  coordinates_ = Matrix::Zero(coordinates_.rows(), factor.rank());
  for (Index k = 0; k < factor.rank(); ++k)
    coordinates_.row(live_[basis[k]]) = factor.r.col(k) / scale_;
  for (const Index i : factor.dropped(kernel.cols())) {
    Vector row = kernel.col(i)(at(basis));
    substitute_forward(factor.r, row);
    coordinates_.row(live_[i]) = row / scale_;
  }
  factor_ = std::move(factor);
  return true;
}

// Features in large units may nearly cancel, as two timestamps do, and a QR would then blur their
// difference. No norm changes when they are rotated to ones that do not, with exact products.
void DualReduction::rotate_large_features(Matrix& observations) {
  const Vector sizes = observations.cwiseAbs().rowwise().maxCoeff();
  Indices large = indices_where(sizes.size(), [&](Index j) { return sizes[j] > 0; });
  std::ranges::sort(large, {}, [&](Index j) { return std::pair(-sizes[j], j); });
  const double typical = large.empty() ? 0 : sizes[large[large.size() / 2]];
  std::erase_if(large, [&](Index j) { return sizes[j] <= 1e3 * typical; });
  large.resize(std::min(count_of(large), 2 * observations.cols()));
  if (large.size() < 2) return;
  Matrix triangle = Matrix::Zero(count_of(large), count_of(large));
  append_rows(triangle, Matrix(observations(at(large), kAll).transpose()));
  rotation_ = rotation_to_singular_vectors(std::move(triangle));
  Matrix stretched = rotation_;
  if (stretch_.size() > 0) stretched = Vector(stretch_(at(large))).asDiagonal() * rotation_;
  Matrix rotated =
      exact_cross(stretched, scale_ * transposed_.values.gather(large)(kAll, at(live_)));
  if (intercept_) take_contrasts(rotated);
  observations(at(large), kAll) = rotated;
  large_ = std::move(large);
}

// With features sorted by size and columns pivoted, Householder QR is accurate in each feature's
// own units (Cox and Higham, 1998). It needs Q, so this route holds a copy of X.
void DualReduction::factor_graded(const Dependence& dependence) {
  const Transposed design(*this, false);
  const Indices& basis = dependence.factor.kept;
  Matrix a(design.rows(), design.cols());
  design.pack({0, design.rows()}, a);
  rotate_large_features(a);
  const Vector sizes = a.cwiseAbs().rowwise().maxCoeff();
  graded_order_ = first_indices(a.rows());
  std::ranges::sort(graded_order_, [&](Index i, Index j) { return sizes[i] > sizes[j]; });
  a = a(at(graded_order_), at(basis)).eval();
  const PivotedQr& qr = graded_.emplace(std::move(a));

  Matrix live = Matrix::Zero(design.cols(), count_of(basis));
  const Matrix r = qr.r();
  const Indices& pivots = qr.pivots();
  for (Index k = 0; k < r.cols(); ++k) live.row(basis[pivots[k]]) = r.col(k).transpose();
  live(at(dependence.dropped), kAll) = Matrix(-dependence.null.transpose() * live);
  coordinates_ = Matrix::Zero(coordinates_.rows(), live.cols());
  coordinates_(at(live_), kAll) = live / scale_;
}

Matrix DualReduction::expand(const Matrix& params) const {
  const ArrayView& x = transposed_.values;
  const Matrix reduced = params.bottomRows(coordinates_.cols());
  const Matrix gamma = reduced.topRows(reduced.rows() - count_of(free_));
  Matrix expanded(Index{intercept_} + x.rows, params.cols());
  auto slopes = expanded.bottomRows(x.rows);
  if (graded_) {
    slopes(at(graded_order_), kAll) = graded_->apply_q(gamma);
    slopes(at(large_), kAll) = Matrix(rotation_ * Matrix(slopes(at(large_), kAll)));
  } else {
    Matrix dual = Matrix::Zero(count_of(live_), params.cols());
    for_each_index(gamma.cols(), static_cast<double>(4 * factor_.r.size()), [&](Index k) {
      Vector multiples = gamma.col(k);
      substitute_backward(factor_.r, multiples);
      dual.col(k)(at(factor_.kept)) = multiples;
    });
    slopes = scores(Transposed(*this, false), dual);
  }
  if (stretch_.size() > 0) slopes.array().colwise() *= stretch_.array();
  slopes(at(free_), kAll) = reduced.bottomRows(count_of(free_));
  if (intercept_) {  // Any one row has the same score in both forms.
    const Index row = live_.front();
    expanded.row(0) =
        params.row(0) + (coordinates_.row(row) * reduced) - (x.transposed().gather({row}) * slopes);
  }
  return expanded;
}

// A column is aliased unless its axis lies in the row space. The part of a generic vector outside
// the row space is zero in just those entries; two vectors make a chance zero too rare to matter.
void DualReduction::expand_rank(bool penalized, Index& rank, Indices& aliased) const {
  const Index cols = transposed_.values.rows;
  if (penalized) {  // Only unpenalised columns can still depend on each other.
    const Index spanned = coordinates_.cols() - count_of(free_);
    std::erase_if(aliased, [&](Index j) { return j < spanned; });
    for (Index& j : aliased) j = free_[j - spanned];
    rank = aliased.empty() ? Index{intercept_} + cols : rank + cols - coordinates_.cols();
    return;
  }
  const Transposed design(*this, unit_free_.has_value());
  const Factor& factor = unit_free_ ? *unit_free_ : factor_;
  Matrix generic = generic_matrix(cols, 2);
  generic -= scores(design, factor.solve_many(cross(design, generic)));
  aliased = indices_where(cols, [&](Index j) { return generic.row(j).norm() > 1e-8; });
}

}  // namespace lmfast
