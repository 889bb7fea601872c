#include "lmfast/problem/plan.hpp"

#include "lmfast/array/missing.hpp"
#include "lmfast/linalg/folded.hpp"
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
// Well-conditioned sparse data converge within about this many iterations, so a factorisation that
// costs less is taken at once.
constexpr double kTypicalIterations = 40;
// With this many columns for each target, a Gram matrix in float32 saves more than two or three
// passes of refinement cost.
constexpr Index kMinColumnsForFloat32 = 160;
// A fit that touches fewer values than this leaves threads idle, so splits run side by side.
constexpr Index kMinValuesForThreads = 1 << 18;

// Unpenalised columns stay outside the span of the rows, so they do not count.
bool suits_dual(const Problem& problem) {
  ArrayView penalized = problem.x;
  penalized.cols -= (problem.penalty.factors.array() == 0).count();
  // The dual factors twice, so a ridge that makes the p × p matrix regular is quicker there up to
  // this width.
  if (problem.penalty.l2 > 0 && 10 * penalized.cols < 13 * penalized.rows) return false;
  return is_wide(penalized);
}

// A lasso that works from the rows makes a few passes for each penalty, and ten to begin.
bool suits_gram_path(const Problem& problem, Index strengths, Index splits) {
  const ArrayView& x = problem.x;
  const bool lasso = problem.penalty.has_kinks();
  if (is_huge(x) || (!lasso && strengths == 1 && splits == 0)) return false;
  if (x.remote != nullptr || !lasso) return !suits_dual(problem);
  // Bounds alone leave a large part of the columns in use.
  if (problem.penalty.l1 == 0) return !is_wide(x) && x.cols <= kMaxLassoGram;
  const Index passes = (splits + 1) * (10 + strengths) * problem.family->y().cols;
  return !is_wide(x) && x.cols <= std::min(kGramColumnsPerPass * passes, kMaxLassoGram);
}

bool suits_float32(const Problem& problem) {
  const ArrayView& x = problem.x;
  return !is_sparse(x) && x.remote == nullptr && x.rows > x.cols &&
         x.cols >= kMinColumnsForFloat32 * problem.family->y().cols;
}

// The work of the two ways to fit a sparse X, in multiply-adds of a dense kernel. Reaching a sparse
// entry costs about 20 of those, and making, copying and merging an entry of a large matrix 200.
struct SparseCosts {
  explicit SparseCosts(const Problem& problem) {
    const ArrayView& x = problem.x;
    const auto rows = static_cast<double>(x.rows);
    const auto cols = static_cast<double>(x.cols);
    const auto scores = static_cast<double>(problem.family->width());
    const double entries = x.table->entries_per_row();
    const auto dense = static_cast<double>(x.table->dense_cols() + 1);
    const double size = std::min(rows, cols);
    const double reducing = cols > rows ? rows * rows * cols : 0;
    within_reach = std::pow(scores * size, 3) + reducing <= kMaxFactoring;

    // Many classes take a matrix each, and a likelihood takes about three Hessians.
    const double gram_row =
        cols > rows ? square(size) / 2
                    : std::min(square(size) / 2,
                               (20 * entries * (entries + (2 * dense))) + (square(dense) / 2));
    const double hessian = (rows * gram_row) + (std::pow(size, 3) / 3.5) + (200 * square(size));
    const double matrices = scores > 3 ? scores : square(scores);
    factoring = reducing + (hessian * (problem.family->is_least_squares() ? 1 : 3 * matrices));
    double pass =
        rows * ((40 * entries * (1 + (scores / 8))) + (8 * dense * scores) + (200 * scores));
    if (!problem.penalty.any()) pass += 600 * rows;  // for the vectors of conjugate gradients
    iteration =
        static_cast<double>(problem.family->y().cols) * (pass + (400 * scores * cols) + 2e5);
  }

  // How many iterations take as long as a factorisation.
  [[nodiscard]] double break_even() const { return factoring / iteration; }

  bool within_reach;
  double factoring;
  double iteration;
};

bool applies(Method method, const Problem& problem) {
  const Penalty& penalty = problem.penalty;
  const bool least_squares = problem.family->is_least_squares();
  const bool restrained = penalty.any() || penalty.bounded();
  if (method == Method::gram_path) return least_squares && restrained;
  if (method == Method::mixed_precision && penalty.has_kinks())
    return least_squares && !penalty.standardize && problem.family->y().cols == 1;
  if (method == Method::proximal_newton || penalty.has_kinks())
    return method == Method::proximal_newton && restrained;
  if (method == Method::dual) return problem.x.remote == nullptr;
  if (method == Method::matrix_free)
    return is_sparse(problem.x) && penalty.l2 > 0 && !problem.covariance.wanted();
  const bool estimates_only = least_squares && !problem.covariance.wanted();
  if (method == Method::row_space) return estimates_only && is_sparse(problem.x) && !penalty.any();
  if (method == Method::mixed_precision)
    return estimates_only && problem.family->y().cols <= kMaxUnfoldedTargets;
  // Descent takes its step from a bound on the curvature, which only classifiers have.
  if (method == Method::gradient_descent) return problem.family->classifier() != nullptr;
  return (method == Method::normal_equations) == least_squares;
}

// In float32 a Gram matrix costs half as much, so it pays on twice as many columns.
bool suits_refined_lasso(const Problem& problem) {
  constexpr Index kPasses = 2 * Index{11};
  const Index most = problem.penalty.l1 > 0 ? kGramColumnsPerPass * kPasses : kMaxLassoGram;
  return problem.penalty.has_kinks() && suits_float32(problem) && problem.x.cols <= most &&
         applies(Method::mixed_precision, problem);
}

// Conjugate gradients take the columns in their given units. With more rows than columns, those of
// a frame's numbers would decide how many digits each coefficient gets, so only sparse ones
// qualify.
bool suits_row_space(const Problem& problem) {
  return applies(Method::row_space, problem) &&
         (is_wide(problem.x) || problem.x.table->dense_cols() == 0);
}

void check_solver(const Problem& problem, const SolverOptions& options) {
  const bool descending = options.solver == Solver::gradient_descent;
  if (problem.penalty.has_kinks() && (descending || options.solver == Solver::lbfgs)) {
    throw InvalidInput(std::string(descending ? "solver='gd'" : "solver='lbfgs'") +
                       " needs a smooth objective, so it cannot take l1 or bounds");
  }
  if (descending && problem.family->classifier() == nullptr)
    throw InvalidInput("solver='gd' needs a bound on the curvature, which only the logit link has");
  if (problem.penalty.firth && descending)
    throw InvalidInput("firth=True cannot be combined with solver='gd'");
  if (options.learning_rate && !descending)
    throw InvalidInput("learning_rate applies only to solver='gd'");
  if ((options.method || descending) &&
      !applies(options.method.value_or(Method::gradient_descent), problem))
    throw InvalidInput("that method does not apply to this problem");
  const Index size = std::min(problem.x.rows, problem.x.cols);
  if (!problem.penalty.any() && !problem.penalty.bounded() && !suits_row_space(problem))
    require_room_for_gram(problem.x, size);
  const bool factors =
      descending || (options.solver == Solver::newton && !problem.penalty.has_kinks());
  if (factors && is_sparse(problem.x) && size > kMaxGramSize) {
    throw InvalidInput(std::string(descending ? "solver='gd'" : "solver='newton'") +
                       " takes a sparse X of up to 10,000 rows or columns; use 'auto'");
  }
}

// Adds a method that only multiplies by a sparse X, if one is likely to be quicker than factoring.
// It is given as long as the factorisation would take, so a wrong guess at most doubles the time.
void consider_iterating(const Problem& problem, const SolverOptions& options, Plan& chosen) {
  const bool ridge = options.solver != Solver::newton && applies(Method::matrix_free, problem);
  if (!ridge && !suits_row_space(problem)) return;
  const SparseCosts costs(problem);
  // A caller who limits the iterations has asked for no proof, and so gets no second method.
  const bool limited = options.max_iterations || options.tolerance > kLooseTolerance;
  if (costs.within_reach && costs.break_even() < (limited ? 10 : 1) * kTypicalIterations) return;
  chosen.methods.push_back(ridge ? Method::matrix_free : Method::row_space);
  const bool can_hand_over = ridge ? costs.within_reach && !limited
                                   : std::min(problem.x.rows, problem.x.cols) <= kMaxGramSize;
  if (can_hand_over)
    chosen.trial_iterations =
        static_cast<int>(std::min<double>(costs.break_even(), kMaxIterations));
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
  if (strengths == 1 && splits.count() == 0 && suits_refined_lasso(problem))
    chosen.methods.push_back(Method::mixed_precision);
  const bool by_part = splits.part_count() * (x.cols + 2) * (x.cols + 2) <= kMaxHeldInParts;
  if (least_squares && suits_gram_path(problem, strengths, by_part ? splits.count() : 0)) {
    chosen.methods.push_back(Method::gram_path);
    chosen.splits_from_gram = by_part;
  }
  const Index values = x.cols * (chosen.splits_from_gram ? x.cols / 16 : x.rows);
  chosen.splits_in_parallel = values < kMinValuesForThreads && x.remote == nullptr;
  if (problem.penalty.has_kinks()) {
    chosen.methods.push_back(Method::proximal_newton);
    return chosen;
  }
  consider_iterating(problem, options, chosen);
  if (suits_dual(problem)) chosen.methods.push_back(Method::dual);
  if (suits_float32(problem) && applies(Method::mixed_precision, problem))
    chosen.methods.push_back(Method::mixed_precision);
  chosen.methods.push_back(least_squares ? Method::normal_equations : Method::newton);
  return chosen;
}

bool eliminates_factor(const Observations& data, Index levels, const RegressionOptions& options,
                       const SolverOptions& solver) {
  const CovarianceOptions& covariance = options.covariance;
  const bool restrained = options.l1 > 0 || options.l2 > 0 || options.firth ||
                          options.lower.size() > 0 || options.upper.size() > 0;
  const bool errors_follow = covariance.errors <= Errors::hc1 && covariance.cluster.cols < 2 &&
                             (data.y.cols == 1 || !covariance.wanted());
  if (restrained || !errors_follow || solver.solver != Solver::automatic || solver.method ||
      solver.start.size() > 0)
    return false;
  const auto size = static_cast<double>(data.x.cols);
  const auto others = static_cast<double>(data.x.cols + 1 - levels);
  const double eliminating = static_cast<double>(data.x.rows) * (others + 2) * (others + 200);
  return data.x.cols > kMaxGramSize ? others < kMaxAutomaticCovariance
                                    : eliminating < square(size) * ((size / 3) + 200);
}

std::optional<Indices> columns_worth_fitting(const Problem& problem, const SolverOptions& options) {
  const ArrayView& x = problem.x;
  if (!is_sparse(x) || problem.covariance.wanted() || options.method || problem.penalty.firth)
    return std::nullopt;
  // A parameter costs an iteration about as much as twenty entries do.
  const Index entries = x.table->sparse().starts[x.rows];
  if (20 * x.cols * problem.family->width() < entries) return std::nullopt;
  // An unpenalised column is kept among penalised ones, since only a fit can tell that it is
  // aliased.
  const Vector& factors = problem.penalty.factors;
  Eigen::ArrayX<bool> used = Eigen::ArrayX<bool>::Zero(x.cols);
  if (factors.size() > 0) used = factors.array() == 0;
  if (problem.penalty.bounded())
    used = used || problem.penalty.lower.array() > 0 || problem.penalty.upper.array() < 0;
  double probe = 0;
  for (Index i = 0; i < x.rows; ++i) {
    x.table->for_each_stored(i, [&](Index j, double value) {
      used[j] = true;
      probe += 0 * value;
    });
  }
  if (probe != 0) require_finite(x, "X");  // while the columns still have their numbers
  if (!used.any() || 4 * used.count() > 3 * x.cols) return std::nullopt;
  return indices_where(x.cols, used);
}

}  // namespace lmfast
