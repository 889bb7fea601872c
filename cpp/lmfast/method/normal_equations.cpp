#include "lmfast/method/normal_equations.hpp"

#include "lmfast/base/double_double.hpp"
#include "lmfast/pass/residuals.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

constexpr int kMaxRefinements = 30;

// The rounding of one far-out row can exceed all the variation in the others without explaining it.
// If the rank is higher with such rows downweighted, only the rounding of float64 may drop columns.
RankRevealingFactor analyze(Regressors& x, const Matrix& gram) {
  RankRevealingFactor space = analyze_columns(x, gram);
  if (space.full_rank()) return space;
  Regressors downweighted = x;
  if (!downweighted.downweight_far_rows(gram)) return space;
  const Matrix downweighted_gram = downweighted.settle_gram();
  const Index rank = analyze_columns(downweighted, downweighted_gram).factor.rank();
  if (rank <= space.factor.rank()) return space;
  Rounding exact = x.rounding();
  exact.epsilons.setConstant(kEpsilon);
  space = analyze_columns(x.design(), x.weights(), gram, x.ridge(), exact);
  if (space.factor.rank() >= rank) return space;
  throw InvalidInput(
      "X has a row so far from the others that they are lost in its rounding; is it a code for "
      "missing values?");
}

// The solution for the kept columns. Slopes are in working coordinates, but the intercept is that
// of the unshifted data: refinement has to act on the number that is reported.
class NormalEquations {
 public:
  NormalEquations(Regressors& x, Standardized& y)
      : x_(x),
        y_(y),
        moments_(x.settle_gram(&y)),
        norms_(moments_.diagonal().head(x.size()).cwiseSqrt()),
        space_(analyze(x, moments_.topLeftCorner(x.size(), x.size()))),
        coef_(space_.factor.solve_many(moments_.topRightCorner(x.size(), targets()))),
        sse_(targets()) {
    needs_refinement_ = x.weights().rows() * x.size() <= kFewValues || space_.from_qr;
    for (Index t = 0; t < targets(); ++t) {
      auto coef = coef_.col(t);
      const auto cross = moments_.col(x.size() + t);
      sse_[t] = cross[x.size() + t] - coef.dot(cross.head(x.size())) - penalty(coef);
      const double size = std::sqrt(cross[x.size() + t]) + norms_.cwiseProduct(coef).norm();
      if (x.intercept()) {
        coef[0] +=
            (y.coordinates.shift[t] * y.coordinates.scale[t]) - x.rounding().origin.dot(coef);
      }
      needs_refinement_ = needs_refinement_ || !accurate(t, size);
    }
  }

  Solution solve(const CovarianceOptions& covariance) {
    const int refinements = needs_refinement_ ? refine() : 0;
    sse_ = sse_.cwiseMax(0);
    Solution found = complete({x_, y_, moments_, space_, coef_, sse_}, covariance);
    found.refinements = refinements;
    return found;
  }

 private:
  [[nodiscard]] Index targets() const { return y_.values.cols; }

  [[nodiscard]] double penalty(const Eigen::Ref<const Vector>& coef) const {
    return x_.ridge().dot(coef.cwiseAbs2());
  }

  // Rounding moves any combination c·θ by at most noise·condition·‖c‖, which can be little beside
  // the coefficients though it is much beside their standard errors.
  [[nodiscard]] bool accurate(Index target, double size) const {
    const double noise = kGramError * size;
    if (!keeps_sse(size, sse_[target])) return false;
    // A ridge shrinks standard errors most in just the directions that it lets rounding move.
    const double condition = x_.penalized() ? square(space_.condition) : space_.condition;
    if (keeps_coefficients(size, condition,
                           sse_[target] / static_cast<double>(x_.weights().positive_rows())))
      return true;

    const auto kept = at(space_.factor.kept);
    Vector errors = noise * space_.condition * norms_(kept).cwiseInverse();
    if (x_.intercept()) errors[0] += errors.dot(x_.rounding().origin(kept).cwiseAbs());
    return (errors.array() <= kPromisedError * coef_.col(target)(kept).array().abs()).all();
  }

  // Newton steps on the exact gradient. Each one multiplies the error by about `contraction`.
  int refine() {
    const Standardized x = x_.columns().unshifted();
    const Standardized y = y_.unshifted();
    const InputDesign design(x_.intercept(), x, &y);
    const Vector& origin = x_.rounding().origin;
    const double contraction =
        kGramError * (space_.from_qr ? std::sqrt(space_.condition) : space_.condition);
    // Rounding the iterate would leave a far-out row a residual that drowns all the others.
    Matrix low = Matrix::Zero(coef_.rows(), coef_.cols());
    double previous = kInfinity;
    for (int step = 1;; ++step) {
      Images residual = residual_moments(design, x_.weights(), coef_, low, origin);
      double change = 0;
      bool settled = true;
      for (Index t = 0; t < targets(); ++t) {
        auto coef = coef_.col(t);
        auto descent = residual.cross.col(t);
        descent -= x_.ridge().cwiseProduct(coef);
        const Vector delta = space_.factor.solve(descent);
        sse_[t] = residual.squares[t] - delta.dot(descent) -
                  x_.ridge().dot(delta.cwiseProduct((2 * coef) + delta));
        for (Index j = 0; j < coef.size(); ++j) {
          DoubleDouble<double> sum{coef[j], low(j, t)};
          sum += {delta[j] - (j < x_.first_slope() ? origin.dot(delta) : 0)};
          sum = sum.normalized();
          coef[j] = sum.high;
          low(j, t) = sum.low;
        }
        const double size = std::sqrt(moments_(x_.size() + t, x_.size() + t));
        const double moved = norms_.cwiseProduct(delta).norm();
        if (size > 0) change = std::max(change, moved / size);
        // One huge y inflates the size, so what is left must be small beside the residuals too.
        const double allowed =
            std::min(1e-4 * kEpsilon * size, 1e-12 * std::sqrt(std::max(sse_[t], 0.0)));
        settled = settled && contraction * moved <= allowed;
      }
      if (settled || change > previous / 2 || step == kMaxRefinements) return step;
      previous = change;
    }
  }

  const Regressors& x_;
  const Standardized& y_;
  Matrix moments_;
  Vector norms_;
  RankRevealingFactor space_;
  Matrix coef_;
  Vector sse_;
  bool needs_refinement_;
};

}  // namespace

Solution solve_normal_equations(const Problem& problem) {
  Regressors regressors(problem);
  const ArrayView& y = problem.family->y();
  Standardized targets{y, Standardizer::guess(y, problem.weights(), problem.intercept)};
  return NormalEquations(regressors, targets).solve(problem.covariance);
}

Solution complete(const LinearSolution& solved, const CovarianceOptions& covariance) {
  const auto& [x, y, moments, space, coef, sse] = solved;
  Solution found{.params = coef, .rank = space.factor.rank()};
  if (space.from_qr || !space.full_rank()) found.solver = Solver::orthogonal;
  found.params.bottomRows(x.columns().values.cols).array().colwise() *=
      x.columns().coordinates.scale.array();
  for (Index t = 0; t < sse.size(); ++t) {
    const Index j = x.size() + t;
    const double total =
        moments(j, j) - (x.intercept() ? square(moments(0, j)) / moments(0, 0) : 0);
    found.sums.push_back({sse[t], total, y.coordinates.scale[t], found.rank});
    found.params.col(t) /= y.coordinates.scale[t];
  }
  if (covariance.wanted()) found.covariance = linear_covariance(solved, covariance, found.robust_f);
  const NullSpace null = null_space_as_given(space, x);
  null.shorten(found.params, x.first_slope());
  found.aliased = null.involved(x.first_slope());
  return found;
}

}  // namespace lmfast
