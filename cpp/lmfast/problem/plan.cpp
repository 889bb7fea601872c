#include "lmfast/problem/plan.hpp"

#include "lmfast/solver/objective.hpp"

namespace lmfast {
namespace {

// A Gram matrix of p columns costs about as much as p / kGramColumnsPerPass passes.
constexpr Index kGramColumnsPerPass = 20;
// Beyond this many columns, a lasso uses too small a part of the Gram matrix to repay it.
constexpr Index kMaxLassoGram = 4000;
// The Gram matrices of the parts of a cross-validation may hold this many values, or 512 MB.
constexpr Index kMaxHeldInParts = Index{1} << 26;
// A factorisation of this many multiply-adds takes tens of seconds, and a larger one is not begun.
constexpr double kMaxFactoring = 1e12;
// An iteration of L-BFGS is bound by memory, so each value costs it about this many multiply-adds.
constexpr double kCostOfSparseValue = 20;
// Well-conditioned data converge within this many iterations of L-BFGS.
constexpr double kMinTrialIterations = 500;
// A fit that touches fewer values than this leaves threads idle, so splits run side by side.
constexpr Index kMinValuesForThreads = 1 << 18;

// Unpenalised columns stay outside the span of the rows, so they do not count.
bool suits_dual(const Problem& problem) {
  ArrayView penalized = problem.x;
  penalized.cols -= (problem.penalty.factors.array() == 0).count();
  return is_wide(penalized);
}

// A lasso that works from the rows makes a few passes for each penalty, and ten to begin.
bool suits_gram_path(const Problem& problem, Index strengths, Index splits) {
  const ArrayView& x = problem.x;
  const bool lasso = problem.penalty.l1 > 0;
  if (is_huge(x) || (!lasso && strengths == 1 && splits == 0)) return false;
  if (x.remote != nullptr || !lasso) return !suits_dual(problem);
  const Index passes = (splits + 1) * (10 + strengths);
  return !is_wide(x) && x.cols <= std::min(kGramColumnsPerPass * passes, kMaxLassoGram);
}

// The iterations of L-BFGS that take as long as a factorisation would, if one is within reach.
std::optional<int> iterations_worth_trying(const ArrayView& x, Index width) {
  const auto rows = static_cast<double>(x.rows);
  const auto cols = static_cast<double>(x.cols);
  const auto scores = static_cast<double>(width);
  const double factoring =
      std::pow(scores * std::min(rows, cols), 3) + (cols > rows ? rows * rows * cols : 0);
  if (factoring > kMaxFactoring) return std::nullopt;
  const double row = x.table->entries_per_row() + static_cast<double>(x.table->dense_cols());
  const double iteration = kCostOfSparseValue * scores * ((rows * row) + (10 * (rows + cols)));
  return static_cast<int>(
      std::clamp<double>(factoring / iteration, kMinTrialIterations, kMaxIterations));
}

bool applies(Method method, const Problem& problem) {
  const Penalty& penalty = problem.penalty;
  const bool least_squares = problem.family->is_least_squares();
  if (method == Method::gram_path) return least_squares && penalty.any();
  if (method == Method::proximal_newton || penalty.l1 > 0)
    return method == Method::proximal_newton && penalty.any();
  if (method == Method::dual) return problem.x.remote == nullptr;
  if (method == Method::matrix_free)
    return is_sparse(problem.x) && penalty.l2 > 0 && !problem.covariance.wanted();
  // Descent takes its step from a bound on the curvature, which only classifiers have.
  if (method == Method::gradient_descent) return problem.family->classifier() != nullptr;
  return (method == Method::normal_equations) == least_squares;
}

void check_solver(const Problem& problem, const SolverOptions& options) {
  const bool descending = options.solver == Solver::gradient_descent;
  if (problem.penalty.l1 > 0 && (descending || options.solver == Solver::lbfgs)) {
    throw InvalidInput(std::string(descending ? "solver='gd'" : "solver='lbfgs'") +
                       " needs a smooth objective, so it cannot take l1");
  }
  if (problem.penalty.firth && descending)
    throw InvalidInput("firth=True cannot be combined with solver='gd'");
  if (options.learning_rate && !descending)
    throw InvalidInput("learning_rate applies only to solver='gd'");
  if ((options.method || descending) &&
      !applies(options.method.value_or(Method::gradient_descent), problem))
    throw InvalidInput("that method does not apply to this problem");
  const Index size = std::min(problem.x.rows, problem.x.cols);
  if (!problem.penalty.any()) require_room_for_gram(problem.x, size);
  const bool factors = descending || (options.solver == Solver::newton && problem.penalty.l1 == 0);
  if (factors && is_sparse(problem.x) && size > kMaxGramSize) {
    throw InvalidInput(std::string(descending ? "solver='gd'" : "solver='newton'") +
                       " takes a sparse X of up to 10,000 rows or columns; use 'auto'");
  }
}

}  // namespace

Plan plan(const Problem& problem, const SolverOptions& options, Index strengths,
          const Splits& splits) {
  check_solver(problem, options);
  if (options.method) return {{*options.method}};
  if (options.solver == Solver::gradient_descent) return {{Method::gradient_descent}};

  const ArrayView& x = problem.x;
  const bool least_squares = problem.family->is_least_squares();
  Plan chosen;
  const bool by_part = splits.part_count() * (x.cols + 2) * (x.cols + 2) <= kMaxHeldInParts;
  if (least_squares && suits_gram_path(problem, strengths, by_part ? splits.count() : 0)) {
    chosen.methods.push_back(Method::gram_path);
    chosen.splits_from_gram = by_part;
  }
  const Index values = x.cols * (chosen.splits_from_gram ? x.cols / 16 : x.rows);
  chosen.splits_in_parallel = values < kMinValuesForThreads && x.remote == nullptr;
  if (problem.penalty.l1 > 0) {
    chosen.methods.push_back(Method::proximal_newton);
    return chosen;
  }
  if (is_huge(x) && options.solver != Solver::newton && applies(Method::matrix_free, problem)) {
    chosen.methods.push_back(Method::matrix_free);
    if (!options.max_iterations && options.tolerance <= kLooseTolerance)
      chosen.trial_iterations = iterations_worth_trying(x, problem.family->width());
  }
  if (suits_dual(problem)) chosen.methods.push_back(Method::dual);
  chosen.methods.push_back(least_squares ? Method::normal_equations : Method::newton);
  return chosen;
}

}  // namespace lmfast
