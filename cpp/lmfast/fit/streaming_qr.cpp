#include "lmfast/fit/streaming_qr.hpp"

#include "lmfast/data/precision.hpp"
#include "lmfast/family/gaussian.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/method/normal_equations.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

Index factor_height(const StreamingQr& all) {
  const Index cols = all.epsilons.size();
  return folded_rows(Index{all.intercept} + cols, all.coordinates.scale.size() - cols);
}

// Returns the triangular factor of these rows, folded to `height`.
Matrix factored(Matrix rows, Index height) {
  if (rows.rows() == height && (height == rows.cols() || rows.isUpperTriangular(0))) return rows;
  Matrix triangle = Matrix::Zero(height, rows.cols());
  append_rows(triangle, rows);
  return triangle;
}

// Returns the Gram matrix of these rows, folded to `height`.
Matrix moments_of(const Matrix& rows, Index height) {
  Matrix moments = product(rows.leftCols(height).transpose(), rows);
  const Index folded = rows.cols() - height;
  moments.bottomRightCorner(1, folded) = rows.rightCols(folded).colwise().squaredNorm();
  return moments;
}

// Cholesky loses digits in proportion to the condition number. Where that would show, it is
// repeated on the columns that it whitens (CholeskyQR2; Fukaya et al., 2014), which is as exact as
// Householder QR and several times faster. The rows will be gone when the rank is decided, so any
// doubt about x's rounding is settled here.
Matrix factor_rows(const Design& design, Regressors& x, const Matrix& moments) {
  const Weights& weights = x.weights();
  constexpr double kHarmless = 1e3;
  const Vector norms = moments.diagonal().cwiseSqrt();
  Factor factor = cholesky(moments.leftCols(moments.rows()));
  const double condition = factor.inverse_norm(norms);
  const bool singular = factor.rank() < (norms.array() > 0).count();
  x.reconsider_rounding(moments, weights.total(), singular ? kInfinity : condition);
  if (singular || condition > kCholeskyLimit || moments.rows() < moments.cols())
    return folded_factor(design, weights, moments.rows());
  const auto kept = at(factor.kept);
  if (condition > kHarmless) {
    const Matrix whitening = factor.whitening(design.cols());
    factor.r = product(square_root(gram(TransformedDesign(design, whitening), weights)), factor.r);
  }
  Matrix triangle = Matrix::Zero(design.cols(), design.cols());
  triangle(kept, kept) = factor.r;
  return triangle;
}

// Below the first row, R is a set of rows with the same moments about zero as the data have about
// their means. So a lasso on those needs no intercept.
Solution fit_lasso(const StreamingQr& all, const MeasuredColumns& x, const Weights& weights,
                   RegressionOptions options) {
  const Index cols = all.epsilons.size();
  const Index count = all.coordinates.scale.size();
  const Matrix r = factored(all.r, factor_height(all));
  const Index height = r.rows() - Index{all.intercept};
  const Vector& scale = all.coordinates.scale;
  Matrix rows =
      r.bottomRightCorner(height, count) * (std::sqrt(height) * scale.cwiseInverse()).asDiagonal();
  for (Index j = 0; j < cols; ++j) rows.col(j) *= x.deviations[j] > 0 ? 1 : 0;
  const Vector shares = Vector::Constant(height, all.weights.total / static_cast<double>(height));
  const Observations centred{ArrayView::of(rows.leftCols(cols)),
                             ArrayView::of(rows.rightCols(count - cols)), ArrayView::of(shares)};
  options.intercept = false;
  const Fit slopes = fit_model(pose(centred, "gaussian", options));

  Solution fit = static_cast<const Solution&>(slopes);
  fit.rank += Index{all.intercept};
  if (all.intercept) {
    const Vector means =
        all.coordinates.shift + (r.row(0).tail(count).transpose() / r(0, 0)).cwiseQuotient(scale);
    fit.params.resize(1 + cols, count - cols);
    fit.params.bottomRows(cols) = slopes.params;
    fit.params.row(0) =
        means.tail(count - cols) - Vector(slopes.params.transpose() * Vector(means.head(cols)));
  }
  for (Index j = cols; j < count; ++j) {
    fit.sums[j - cols] = {
        slopes.targets[j - cols].sse * weights.scale() * scale[j] * scale[j],
        weights.total() * r.col(Index{all.intercept} + j).tail(height).squaredNorm(), scale[j],
        fit.rank};
  }
  return fit;
}

Solution fit_ridge(const StreamingQr& all, const Regressors& x, const Standardized& y,
                   const CovarianceOptions& covariance) {
  const Index size = x.size();
  const Index targets = y.values.cols;
  Matrix r = factored(all.r, factor_height(all)) * std::sqrt(x.weights().total());
  x.columns().coordinates.followed_by(y.coordinates).convert(r, all.coordinates);
  Matrix moments = moments_of(r, r.rows());
  moments.diagonal().head(size) += x.ridge();
  const RankRevealingFactor space =
      analyze_triangle(r.topLeftCorner(size, size), moments.topLeftCorner(size, size), x.ridge(),
                       x.rounding(), x.weights().total());

  // The triangle of the kept columns and the targets holds Qᵀy.
  Matrix stacked = Matrix::Zero(r.rows() + (x.penalized() ? size : 0), r.cols());
  stacked.topRows(r.rows()) = r;
  if (x.penalized()) stacked.bottomRows(size).diagonal() = x.ridge().cwiseSqrt();
  Indices used = space.factor.kept;
  for (Index t = 0; t < targets; ++t) used.push_back(size + t);
  const Index rank = space.factor.rank();
  Matrix reduced = Matrix::Zero(folded_rows(rank, targets), count_of(used));
  append_rows(reduced, Matrix(stacked(kAll, at(used))));

  Matrix coef = Matrix::Zero(size, targets);
  Vector sse(targets);
  for (Index t = 0; t < targets; ++t) {
    Vector solved = reduced.col(rank + t).head(rank);
    substitute_backward(reduced, solved);
    Vector own = Vector::Zero(size);
    own(at(space.factor.kept)) = solved;
    sse[t] = (r.col(size + t) - (r.leftCols(size) * own)).squaredNorm();
    if (x.intercept())
      own[0] += (y.coordinates.shift[t] * y.coordinates.scale[t]) - x.rounding().origin.dot(own);
    coef.col(t) = own;
  }
  return complete({x, y, moments, space, coef, sse}, covariance);
}

}  // namespace

StreamingQr StreamingQr::of(const ArrayView& x, const ArrayView& y, const ArrayView& sample_weight,
                            bool intercept) {
  check_shapes({x, y}, intercept);
  require_room_for_gram(x, x.cols, true);

  const Weights weights(x.rows, sample_weight);
  if (weights.positive_rows() == 0) return {intercept};
  if (!std::isfinite(weights.tally().total))
    throw InvalidInput("the sum of sample_weight overflows float64");
  Regressors columns(x, weights, intercept);
  Standardized targets{y, Standardizer::guess(y, weights, intercept)};
  const Matrix moments = columns.settle_gram(&targets);
  const InputDesign design(intercept, columns.columns(), &targets);
  const bool few = x.rows < moments.rows();
  Matrix r = few ? materialize(design) : factor_rows(design, columns, moments);
  for (Index i = 0; few && i < x.rows; ++i) r.row(i) *= std::sqrt(weights[i]);
  const bool undecided = !x.epsilons_are_judged && (few || x.rows < RoundingEvidence::kSampled);
  const Vector epsilons = columns.rounding().epsilons.tail(x.cols) * (undecided ? 0 : 1);
  return {intercept,
          weights.tally(),
          weights.log_product(),
          epsilons,
          columns.columns().coordinates.followed_by(targets.coordinates),
          r / std::sqrt(weights.total()),
          undecided ? RoundingEvidence::to_store(x, weights) : RoundingEvidence{}};
}

// Moves both factors to coordinates about their joint mean, and appends one to the other.
void StreamingQr::operator+=(StreamingQr other) {
  if (other.weights.total > weights.total) std::swap(*this, other);
  if (other.empty()) return;
  const double total = weights.total + other.weights.total;
  if (!std::isfinite(total)) throw InvalidInput("the sum of sample_weight overflows float64");
  Standardizer common = coordinates;
  for (StreamingQr* part : {this, &other}) part->r *= std::sqrt(part->weights.total / total);
  for (Index j = 0; j < common.shift.size(); ++j) {
    double offset = 0;
    double size = 0;
    for (const StreamingQr* part : {this, &other}) {
      const auto column = part->r.col(Index{intercept} + j);
      const double gap = part->coordinates.shift[j] - common.shift[j];
      const double share = part->weights.total / total;
      offset += (share * gap) + (part->r.col(0).dot(column) / part->coordinates.scale[j]);
      size = std::max(
          {size, std::sqrt(share) * std::abs(gap), column.norm() / part->coordinates.scale[j]});
    }
    if (intercept) common.shift[j] += offset;
    common.scale[j] = unit_scale(size > 0 ? size : std::abs(common.shift[j]));
  }
  for (StreamingQr* part : {this, &other}) common.convert(part->r, part->coordinates);
  r = factored(std::move(r), factor_height(*this));
  append_rows(r, other.r);
  if (!r.allFinite()) refuse_overflow();
  coordinates = std::move(common);
  evidence.merge_stored(std::move(other.evidence), weights.positive, other.weights.positive);
  weights += other.weights;
  log_weights += other.log_weights;
  epsilons = epsilons.cwiseMax(other.epsilons);
}

StreamingQr StreamingQr::select(const Indices& columns) const {
  Indices kept = columns;
  for (Index t = epsilons.size(); t < coordinates.scale.size(); ++t) kept.push_back(t);
  Indices in_r(Index{intercept}, 0);
  for (const Index j : kept) in_r.push_back(Index{intercept} + j);
  const Index targets = count_of(kept) - count_of(columns);
  Matrix triangle = Matrix::Zero(folded_rows(count_of(in_r) - targets, targets), count_of(in_r));
  append_rows(triangle, Matrix(r(kAll, at(in_r))));
  return {intercept,
          weights,
          log_weights,
          epsilons(at(columns)),
          {coordinates.shift(at(kept)), coordinates.scale(at(kept))},
          std::move(triangle),
          evidence.select(columns)};
}

Fit StreamingQr::fit(const RegressionOptions& options) const {
  const Index cols = epsilons.size();
  const Index targets = coordinates.scale.size() - cols;
  const Weights all(weights, log_weights);
  const Matrix moments = moments_of(r, factor_height(*this));
  Rounding rounding{Vector::Zero(Index{intercept} + cols), Vector::Zero(Index{intercept} + cols),
                    Index{intercept}};
  rounding.epsilons.tail(cols) = epsilons;
  rounding.origin.tail(cols) = coordinates.shift.cwiseProduct(coordinates.scale).head(cols);
  rounding.weigh(evidence, moments, weights.positive, 1);
  // The views have no rows, since those are gone.
  const Standardized x{{.cols = cols, .column_epsilons = rounding.epsilons.tail(cols).data()},
                       coordinates.segment(0, cols)};
  const Standardized y{{.cols = targets}, coordinates.segment(cols, targets)};
  const ArrayView shape{.rows = std::max(cols, weights.positive), .cols = cols};
  const Problem problem = pose(shape, std::make_shared<Gaussian>(Response{y.values, all}), options);
  const MeasuredColumns measured(x, moments, 1, intercept);
  const Report report(problem, {});
  if (problem.penalty.has_kinks()) return report(fit_lasso(*this, measured, all, options));
  const Regressors columns(x, all, intercept, measured_ridge(problem.penalty, measured));
  return report(fit_ridge(*this, columns, y, problem.covariance));
}

}  // namespace lmfast
