#include "lmfast/method/normal_equations.hpp"

#include "lmfast/method/refinement.hpp"
#include "lmfast/method/rough_gram.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// The rounding of one far-out row can exceed all the variation in the others without explaining it.
// If the rank is higher with such rows downweighted, only the rounding of float64 may drop columns.
RankRevealingFactor analyze(Regressors& x, const ConstMatrixRef& gram) {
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

// Up to this many values a fit is always refined, so that a worked example comes out to the last
// bit.
constexpr Index kVeryFewValues = 256;

Solution finish(NormalEquations& equations, const CovarianceOptions& covariance) {
  auto& [x, y, moments, gram_error, norms, space, coef, sse, refinements] = equations;
  const Index values = x.weights().rows() * coef.size();
  const bool polish =
      values <= kVeryFewValues || (values <= kFewValues && !equations.is_nearly_exact());
  const Indices doubtful = equations.unshift_and_check();
  if (polish || space.from_qr) {
    equations.refine_exactly(first_indices(coef.cols()));
  } else if (!doubtful.empty() && !equations.sharpen(covariance.wanted())) {
    equations.refine_exactly(doubtful);
  }
  sse = sse.cwiseMax(0);
  Solution found = complete({x, y, moments, space, coef, sse}, covariance);
  found.refinements = refinements;
  return found;
}

}  // namespace

Solution solve_normal_equations(const Problem& problem) {
  Regressors x(problem);
  Standardized y = standardized_targets(problem);
  Matrix moments = x.settle_gram(&y);
  RankRevealingFactor space = analyze(x, moments.topLeftCorner(x.size(), x.size()));
  NormalEquations equations(x, y, std::move(moments), std::move(space));
  return finish(equations, problem.covariance);
}

std::optional<Solution> solve_in_mixed_precision(const Problem& problem) {
  Regressors x(problem);
  const Standardized y = standardized_targets(problem);
  std::optional<RoughGram> rough = rough_gram(x, y);
  if (!rough) return std::nullopt;
  NormalEquations equations(x, y, std::move(rough->moments), std::move(rough->space),
                            kRoughGramError);
  if (!equations.refine_in_float64()) return std::nullopt;
  // The total sums of squares are reported, so they need all their digits.
  Indices of_y = first_indices(x.size() + y.values.cols);
  of_y.erase(of_y.begin() + x.first_slope(), of_y.begin() + x.size());
  equations.moments(at(of_y), at(of_y)) = gram(InputDesign(x.intercept(), y), x.weights());
  return finish(equations, problem.covariance);
}

Solution complete(const LinearSolution& solved, const CovarianceOptions& covariance) {
  const auto& [x, y, moments, space, coef, sse] = solved;
  Solution found{.params = coef, .rank = space.factor.rank()};
  if (space.from_qr || !space.full_rank()) found.solver = Solver::orthogonal;
  found.params.bottomRows(x.columns().values.cols).array().colwise() *=
      x.columns().coordinates.scale.array();
  found.sums.reserve(sse.size());
  for (Index t = 0; t < sse.size(); ++t) {
    const Index j = x.size() + t;
    const double total =
        diagonal_entry(moments, j) - (x.intercept() ? square(moments(0, j)) / moments(0, 0) : 0);
    found.sums.push_back({sse[t], total, y.coordinates.scale[t], found.rank});
    found.params.col(t) *= 1 / y.coordinates.scale[t];
  }
  if (covariance.wanted()) found.covariance = linear_covariance(solved, covariance, found.robust_f);
  const NullSpace null = null_space_as_given(space, x);
  null.shorten(found.params, x.first_slope());
  found.aliased = null.involved(x.first_slope());
  return found;
}

}  // namespace lmfast
