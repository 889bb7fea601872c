// Every choice that depends on a problem's shape: plan() picks methods, and they consult the rest.
#pragma once

#include "lmfast/data/splits.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast {

struct Plan {
  // Each solves as many of the remaining penalties as it reliably can, and the last solves the
  // rest.
  std::vector<Method> methods;
  // If set, matrix_free or row_space hands over unless it proves its result within so many
  // iterations.
  std::optional<int> trial_iterations;
  bool splits_from_gram = false;  // Cross-validation adds up Gram matrices, and reads no rows.
  bool splits_in_parallel = false;
};

// Plans for `strengths` values of the problem's penalty. Refuses a solver that it cannot honour.
Plan plan(const Problem& problem, const SolverOptions& options, Index strengths = 1,
          const Splits& splits = {});

// If so many columns of a sparse X are empty that the fit is quicker without them, as with hashed
// words, this returns the others.
std::optional<Indices> columns_worth_fitting(const Problem& problem, const SolverOptions& options);

// Whether a factor of so many levels, whose indicators are among the columns of X, is quicker to
// eliminate like an absorbed one. The other columns are then held densely.
bool eliminates_factor(const Observations& data, Index levels, const RegressionOptions& options,
                       const SolverOptions& solver);

// Beyond this many parameters a covariance costs about as much as the fit, so it must be asked for.
inline constexpr Index kMaxAutomaticCovariance = 2000;

// Up to this many values, another pass for the sake of accuracy is nearly free.
inline constexpr Index kFewValues = 16384;

// A caller whose tolerance is looser than this has asked for no proof of the optimum.
inline constexpr double kLooseTolerance = 1e-6;

// Whether a fit is better off with an n × n matrix than with a p × p one. A small p × p matrix
// costs nothing, and gives more digits.
inline bool is_wide(const ArrayView& x) {
  constexpr Index kMaxNarrow = 128;
  return x.cols > x.rows && x.cols > kMaxNarrow && x.remote == nullptr;
}

// A discriminant has the same digits either way, so only the cost counts.
inline bool is_wide_for_discriminant(const ArrayView& x) {
  return is_wide(x) || (x.cols > 2 * x.rows && x.cols > 32 && x.remote == nullptr);
}

// Whether X is sparse, and so wide that a lasso or a path is quicker without a p × p matrix.
inline bool is_huge(const ArrayView& x) {
  constexpr Index kMaxSparseGram = 2000;
  return is_sparse(x) && x.cols > kMaxSparseGram;
}

// With many classes, a Gram matrix for each pair of them costs more than the iterations it saves.
inline Curvature hessian_form(const Design& design, const Loss& loss) {
  constexpr Index kMaxScores = 3;
  constexpr Index kMaxParameters = 1000;
  const bool too_large = loss.width() > kMaxScores && loss.width() * design.cols() > kMaxParameters;
  return too_large ? Curvature::by_class : Curvature::full;
}

// Whether those blocks may come from each class's heavy rows. That takes picking dense rows at
// will, and room for a curvature of each row and class.
inline bool can_pick_heavy_rows(const Design& design, const Loss& loss) {
  constexpr Index kMaxCurvatures = 1 << 24;
  return design.source() == nullptr && design.parts().x != nullptr && !design.parts().sparse() &&
         design.rows() * loss.width() <= kMaxCurvatures;
}

// Single precision halves the cost of a Hessian, where there is enough of it to repay converting.
inline Precision hessian_precision(const Design& design) {
  constexpr Index kMinColumns = 8;
  constexpr Index kMinRows = 1000;
  const bool large = design.cols() >= kMinColumns && design.rows() >= kMinRows;
  return large ? Precision::float32 : Precision::float64;
}

// Beyond this many parameters, the Gram matrix of the sample that proves full rank is a noticeable
// part of the fit, so it is taken in single precision.
inline constexpr Index kMaxFloat64Sample = 256;

// Whether an iterative fit packs its rows once, as a copy that stays in cache, and not in each
// pass. Packing costs more if the columns are whitened.
inline bool repays_copying(const Design& design, bool whitened) {
  return design.source() == nullptr && !design.parts().sparse() &&
         design.rows() * design.cols() <= (whitened ? 16 : 1) * kFewValues;
}

// A Hessian that costs fewer passes than this repays itself, and needs no preconditioner before it.
inline double cheap_hessian_cost(const Loss& loss) { return loss.width() > 1 ? 15 : 4; }

// A start from fewer rows than this saves less than its own fit costs.
inline constexpr double kMinRowsForStart = 1000;

// A sample may fail to prove the rank, or that the estimate exists, so it is tried only if there
// are this many times as many rows.
inline constexpr Index kMinRowsPerSampledRow = 3;

// A sample that only warns of a singular matrix is taken if it is this small a part of the rows.
inline constexpr Index kMinRowsPerScreenedRow = 25;

// The search factors a matrix of rows × classes rows. Past both limits, that would take minutes.
inline bool can_search_for_separation(const Design& design, Index classes) {
  constexpr double kMaxParameters = 500;
  constexpr double kMaxWork = 2e12;
  const auto parameters = static_cast<double>(design.cols() * (classes - 1));
  const auto rows = static_cast<double>(design.rows() * classes);
  return classes == 2 || parameters < kMaxParameters || rows * square(parameters) < kMaxWork;
}

// The Hessian of up to this many variables costs a lasso less than iterating without one.
inline constexpr Index kCheapHessian = 1000;

// Whether a lasso on a huge X has so many variables that it only multiplies by their columns.
inline bool lasso_iterates(const ArrayView& x, Index variables, Index scores) {
  return is_huge(x) && variables * scores > kCheapHessian;
}

// Whether a lasso works on a copy of the columns in use, in place of their Hessian. Among dense
// fits, only an elastic net can have so many more variables than the data have dimensions.
inline bool lasso_keeps_columns(const Design& whole, Index variables, Index scores) {
  if (lasso_iterates(whole.parts().x->values, variables, scores)) return true;
  return whole.cols() > whole.rows() && whole.source() == nullptr &&
         variables > std::max(3 * whole.rows() * scores, kCheapHessian);
}

// A lasso copies the columns in use, so that passes need not gather them, up to this many values.
inline constexpr Index kMaxCopied = 1 << 22;

// From this many parameters, the steps of a lasso path are long enough to share among threads.
inline constexpr Index kMinSizeForStrands = 200;

// So many strengths or targets of a lasso repay a factor of all the columns.
inline constexpr Index kMinFitsToShare = 8;

// Whether they should try coordinate descent in SIMD lanes, which needs nearly uncorrelated
// columns.
inline bool descends_in_lanes(double condition, Index fits) {
  constexpr double kMaxCondition = 100;
  return condition < kMaxCondition && fits >= kMinFitsToShare;
}

// A Hessian of this many parameters takes 3 GB, and a lasso that needs a larger one is refused.
inline constexpr Index kMaxLassoHessian = 20000;

// Whether many small fits of this problem are solved at once, one in each SIMD lane. With more
// parameters, a fit's arithmetic outweighs the fixed costs that the lanes share.
inline bool solves_in_lanes(const Problem& problem) {
  constexpr Index kMaxParameters = 64;
  const Penalty& penalty = problem.penalty;
  return problem.family->is_least_squares() && !penalty.has_kinks() &&
         (problem.intercept || !penalty.standardize) && !problem.covariance.cluster.given() &&
         problem.covariance.errors != Errors::hac && problem.size() <= kMaxParameters;
}

// A window of up to this many rows is quicker to fit afresh than to merge from factors.
inline constexpr Index kMaxRefittedWindow = 512;

}  // namespace lmfast
