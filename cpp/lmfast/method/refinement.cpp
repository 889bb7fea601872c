#include "lmfast/method/refinement.hpp"

#include "lmfast/base/double_double.hpp"
#include "lmfast/family/gaussian.hpp"
#include "lmfast/inference/information.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/pass/residuals.hpp"

namespace lmfast {
namespace {

constexpr int kMaxRefinements = 30;

double penalty(const Regressors& x, const Eigen::Ref<const Vector>& coef) {
  return x.ridge().dot(coef.cwiseAbs2());
}

// The SSE after a Newton step from `coef`, where it was `before` and the gradient was −descent.
double sse_after(const Regressors& x, double before, const auto& coef, const auto& descent,
                 const auto& step) {
  return before - step.dot(descent) - x.ridge().dot(step.cwiseProduct((2 * coef) + step));
}

// Whether rounding a Gram matrix of this condition keeps the promise, in standard errors.
bool within_errors(const Regressors& x, double size, double condition, double sse) {
  // A ridge shrinks standard errors most in just the directions that it lets rounding move.
  return keeps_coefficients(size, x.penalized() ? square(condition) : condition,
                            sse / static_cast<double>(x.weights().positive_rows()));
}

// Rounding moves any combination c·θ by at most noise·condition·‖c‖, which can be little beside
// the coefficients though it is much beside their standard errors.
bool within_coefficients(const NormalEquations& fit, Index target, double size) {
  const auto kept = at(fit.space.factor.kept);
  Vector errors = kGramError * size * fit.space.condition * fit.norms(kept).cwiseInverse();
  if (fit.x.intercept()) errors[0] += errors.dot(fit.x.rounding().origin(kept).cwiseAbs());
  return (errors.array() <= kPromisedError * fit.coef.col(target)(kept).array().abs()).all();
}

// Returns a triangle with ones on its diagonal that whitens the weak columns.
Matrix unit_whitening(const RankRevealingFactor& space, Index size, double limit) {
  Matrix kept = whiten_weak_columns(space.factor, 1, limit).transform;
  for (Index j = 0; j < kept.cols(); ++j) kept.col(j) /= double{kept(j, j)};
  Matrix all = Matrix::Identity(size, size);
  all(at(space.factor.kept), at(space.factor.kept)) = kept;
  return all;
}

}  // namespace

NormalEquations::NormalEquations(const Regressors& regressors, const Standardized& targets,
                                 Matrix gram, RankRevealingFactor factor, double error)
    : x(regressors),
      y(targets),
      moments(std::move(gram)),
      gram_error(error),
      norms(moments.diagonal().head(x.size()).cwiseSqrt()),
      space(std::move(factor)),
      coef(space.factor.solve_many(moments.topRightCorner(x.size(), y.values.cols))),
      sse(y.values.cols) {
  for_each_index(sse.size(), static_cast<double>(200 + (8 * x.size())), [&](Index t) {
    const Index j = x.size() + t;
    sse[t] = diagonal_entry(moments, j) - coef.col(t).dot(moments.col(j).head(x.size())) -
             penalty(x, coef.col(t));
  });
}

Indices NormalEquations::unshift_and_check() {
  Indices doubtful;
  for (Index t = 0; t < sse.size(); ++t) {
    auto own = coef.col(t);
    const double size =
        std::sqrt(diagonal_entry(moments, x.size() + t)) + norms.cwiseProduct(own).norm();
    if (x.intercept())
      own[0] += (y.coordinates.shift[t] * y.coordinates.scale[t]) - x.rounding().origin.dot(own);
    if (!keeps_sse(size, sse[t]) ||
        !(within_errors(x, size, space.condition, sse[t]) || within_coefficients(*this, t, size)))
      doubtful.push_back(t);
  }
  return doubtful;
}

bool NormalEquations::is_nearly_exact() const {
  constexpr double kTighter = 1e3;
  return std::ranges::all_of(first_indices(sse.size()), [&](Index t) {
    const double size =
        std::sqrt(diagonal_entry(moments, x.size() + t)) + norms.cwiseProduct(coef.col(t)).norm();
    return within_errors(x, kTighter * size, space.condition, sse[t]);
  });
}

// It stops once the error that is left is below what a Gram matrix in float64 would have made.
bool NormalEquations::refine_in_float64() {
  const InputDesign design = x.design();
  for (Index t = 0; t < sse.size(); ++t) {
    auto own = coef.col(t);
    const double size = std::sqrt(moments(x.size() + t, x.size() + t));
    double previous = kInfinity;
    for (int step = 1;; ++step) {
      const Derivatives here = derivatives(design, SquaredError(y, t, x.weights()), own);
      const Vector descent = -here.gradient - x.ridge().cwiseProduct(own);
      const Vector delta = space.factor.solve(descent);
      sse[t] = sse_after(x, 2 * here.totals.loss, own, descent, delta);
      own += delta;
      refinements = std::max(refinements, step);
      const double moved = std::sqrt(std::abs(delta.dot(descent)));
      const double rate = std::max(gram_error * space.condition, moved / previous);
      if (std::min(rate, 1.0) * moved <= kGramError * size * std::sqrt(space.condition)) break;
      if (!(rate < 0.5)) return false;
      previous = moved;
    }
  }
  return true;
}

// This is CholeskyQR2 (Fukaya et al., 2014), with the residuals in place of y. The new columns are
// formed exactly from the stored ones, so the new equations are those of the same problem, and they
// are well conditioned. Their factor gives one of the old columns that is as good as QR's.
bool NormalEquations::sharpen(bool with_errors) {
  constexpr double kOnePass = 1e6;  // Up to this condition number, one exact step is enough.
  const Index size = x.size();
  const Index targets = sse.size();
  if (space.from_qr || space.condition < kOnePass || moments.rows() < moments.cols() ||
      x.weights().rows() < 10 * size)
    return false;
  const double limit = x.penalized() ? 300 : 1e4;
  Matrix whitening = unit_whitening(space, size, limit);

  const Indices changed = indices_where(
      size + targets, [&](Index k) { return k >= size || !whitening.col(k).head(k).isZero(0); });
  // In exact products, a Gram matrix costs about size² / 12 for each row, and whitening the same.
  const Index passes = space.condition > 1e9 ? 3 : 2;
  const bool remeasured = with_errors && space.condition > kCovarianceLimit;
  const Index products = size * std::min(size, 2 * count_of(changed)) / 12;
  if ((whitening.array() != 0).count() + (size * targets) + products >
      (2 * passes * size * targets) + (remeasured ? size * size / 6 : 0))
    return false;

  Matrix transform = Matrix::Identity(size + targets, size + targets);
  transform.topRows(size) << whitening, -coef;
  const Vector& origin = x.rounding().origin;
  for (Index k = 1; x.intercept() && k < size; ++k) {
    // The multiple of the ones is rounded, so the whitening that was really applied is worked out.
    transform(0, k) -= origin.dot(whitening.col(k));
    DoubleDouble<double> applied{transform(0, k)};
    for (Index j = 1; j <= k; ++j) applied += exact_product(origin[j], whitening(j, k));
    whitening(0, k) = applied.rounded();
  }
  const Standardized columns = x.columns().unshifted();
  const Standardized responses = y.unshifted();
  Matrix fresh = transformed_gram(InputDesign(x.intercept(), columns, &responses), x.weights(),
                                  transform, changed);
  ++refinements;
  if (x.penalized()) {
    const Matrix roots = x.ridge().cwiseSqrt().asDiagonal() * transform.topRows(size);
    fresh += product(roots.transpose(), Matrix(roots(kAll, at(changed))));
  }
  Matrix white = moments;
  white(kAll, at(changed)) = fresh;
  white(at(changed), kAll) = fresh.transpose();
  const auto kept = at(space.factor.kept);
  const Vector white_norms = white.diagonal().head(size).cwiseSqrt();
  Factor factor = cholesky(white(kept, kept));
  if (!white.allFinite() || factor.rank() < space.factor.rank()) return false;
  factor.kept = space.factor.kept;
  const double condition = std::max(1.0, factor.inverse_norm(white_norms));
  if (condition > 10 * limit) return false;
  bool accurate = true;
  for (Index t = 0; t < targets; ++t) {
    const Vector cross = white.col(size + t).head(size);
    const Vector step = factor.solve(cross);
    coef.col(t) += Vector(transform.topLeftCorner(size, size) * step);
    sse[t] = white(size + t, size + t) - step.dot(cross) - penalty(x, coef.col(t));
    const double terms =
        std::sqrt(white(size + t, size + t)) + white_norms.cwiseProduct(step).norm();
    accurate = accurate && keeps_sse(terms, sse[t]) && within_errors(x, terms, condition, sse[t]);
  }
  space.factor.r = product(factor.r, Factor{factor.kept, whitening(kept, kept)}.inverse());
  space.sharpened = true;
  return accurate;
}

// Each step multiplies the error by about `contraction`.
void NormalEquations::refine_exactly(const Indices& targets) {
  const Standardized columns = x.columns().unshifted();
  const Standardized responses = y.unshifted();
  const InputDesign design(x.intercept(), columns, &responses);
  const Vector& origin = x.rounding().origin;
  const double contraction =
      gram_error * (space.precise() ? std::sqrt(space.condition) : space.condition);
  // Rounding the iterate would leave a far-out row a residual that drowns all the others.
  Matrix high = coef(kAll, at(targets));
  Matrix low = Matrix::Zero(high.rows(), high.cols());
  double previous = kInfinity;
  for (int step = 1; step <= kMaxRefinements; ++step) {
    Images residual = residual_moments(design, x.weights(), targets, high, low, origin);
    ++refinements;
    residual.cross -= x.ridge().asDiagonal() * high;
    const Matrix deltas = space.factor.solve_many(residual.cross);
    double change = 0;
    bool settled = true;
    for (Index k = 0; k < high.cols(); ++k) {
      const Index t = targets[k];
      const auto delta = deltas.col(k);
      sse[t] = sse_after(x, residual.squares[k], high.col(k), residual.cross.col(k), delta);
      for (Index j = 0; j < high.rows(); ++j) {
        DoubleDouble<double> sum{high(j, k), low(j, k)};
        sum += {delta[j] - (j < x.first_slope() ? origin.dot(delta) : 0)};
        sum = sum.normalized();
        high(j, k) = sum.high;
        low(j, k) = sum.low;
      }
      const double size = std::sqrt(diagonal_entry(moments, x.size() + t));
      const double moved = norms.cwiseProduct(delta).norm();
      if (size > 0) change = std::max(change, moved / size);
      // One huge y inflates the size, so what is left must be small beside the residuals too.
      const double allowed =
          std::min(1e-4 * kEpsilon * size, 1e-12 * std::sqrt(std::max(sse[t], 0.0)));
      settled = settled && contraction * moved <= allowed;
    }
    if (settled || change > previous / 2) break;
    previous = change;
  }
  coef(kAll, at(targets)) = high;
}

}  // namespace lmfast
