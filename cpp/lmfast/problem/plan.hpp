// Every choice that depends on the shape of a problem. plan() chooses the methods, and they ask the
// functions below it for their finer choices.
#pragma once

#include "lmfast/data/splits.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast {

struct Plan {
  // Each solves for as many of the remaining penalties as it can vouch for, and the next takes
  // over. The last solves all the rest.
  std::vector<Method> methods;
  // If set, matrix_free hands over unless it proves its result within so many iterations.
  std::optional<int> trial_iterations;
  bool splits_from_gram = false;  // Cross-validation adds up Gram matrices, and reads no rows.
};

// For so many strengths of the problem's penalty. Refuses a solver that it cannot honour.
Plan plan(const Problem& problem, const SolverOptions& options, Index strengths = 1,
          const Splits& splits = {});

// Beyond this many parameters a covariance costs about as much as the fit, so it must be asked for.
inline constexpr Index kMaxAutomaticCovariance = 2000;

// Up to this many values, another pass for the sake of accuracy is nearly free.
inline constexpr Index kFewValues = 16384;

// A caller whose tolerance is looser than this has asked for no proof of the optimum.
inline constexpr double kLooseTolerance = 1e-6;

// Whether a fit is better off with an n × n matrix than with a p × p one.
bool is_wide(const ArrayView& x);

// What Newton's method forms of the Hessian, and in which precision it first tries that.
Curvature hessian_form(const Design& design, const Loss& loss);
Precision hessian_precision(const Design& design);

// The precision of the Gram matrix of a sample that is to prove full rank.
Precision sample_precision(Index parameters);

// Whether the search for a separating direction would finish in reasonable time.
bool can_search_for_separation(const Design& design, Index classes);

// Whether a lasso with so many variables in use does without their Hessian, and keeps the columns.
bool lasso_keeps_columns(const Design& whole, Index variables, Index scores);

// Whether it pays a lasso to copy the columns in use, so that passes need not gather them.
bool lasso_copies_columns(const Design& whole, const Design& in_use);

// Refuses a lasso whose Hessian would not fit in memory.
void require_room_for_lasso(Index parameters);

// Whether splits run side by side, because one is too small to keep the threads busy.
bool splits_run_in_parallel(const Problem& problem, const Plan& chosen);

// Whether many such fits are solved a packet at a time, by LaneSolver.
bool solves_in_lanes(const Problem& problem);

// Whether a window that the lanes could not solve is fitted afresh, and not merged from factors.
bool refits_window(Index rows);

}  // namespace lmfast
