#include "lmfast/fit/path.hpp"

#include <atomic>

#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/solve.hpp"
#include "lmfast/pass/derivatives.hpp"

namespace lmfast {
namespace {

Vector held_out_weights(const Splits& splits, const Vector& part_weights) {
  Vector weights(splits.count());
  for (Index split = 0; split < splits.count(); ++split) {
    weights[split] = Splits::total(splits.held_out, split, part_weights);
    if (weights[split] == 0 || Splits::total(splits.training, split, part_weights) == 0) {
      throw InvalidInput("split " + std::to_string(split) +
                         " of cv has no training rows, or no held-out rows, of positive weight");
    }
  }
  return weights;
}

// Fits one split's training rows and scores its held-out ones. Returns whether every fit converged.
bool validate_from_rows(const Problem& problem, PenaltyGrid grid, const Splits& splits, Index split,
                        Eigen::Ref<Vector> losses) {
  const Family& family = *problem.family;
  const DerivedWeights training = splits.weights_of(splits.training, split, family.weights());
  const DerivedWeights held_out = splits.weights_of(splits.held_out, split, family.weights());
  const Problem seen = problem.with(family.reweighted(*training));
  const NullModel null = fit_null_model(seen);
  if (unpenalized_separation(seen))
    throw InvalidInput("the columns with a penalty_factor of 0 separate the classes");
  const Solutions solutions = solve(seen, null, {}, grid);
  losses = losses_at(InputDesign(problem.intercept, problem.x), *family.reweighted(*held_out),
                     side_by_side(solutions)) /
           (held_out->total() / (family.is_least_squares() ? 2 : 1));
  return std::ranges::all_of(solutions, &Solution::converged);
}

}  // namespace

Path fit_path(const Problem& problem, PenaltyGrid& grid, const Splits& splits) {
  if (!problem.penalty.any())
    throw InvalidInput("penalty_factor is 0 for every column, so there is no path");
  const Plan chosen = plan(problem, {}, grid.size(), splits);
  const NullModel null = fit_null_model(problem);
  if (std::optional<SeparationReport> separation = unpenalized_separation(problem)) {
    Fit none{{.separated = true}};
    none.separation = std::move(*separation);
    return {{none}};
  }

  const Vector part_weights = splits.part_weights(problem.weights());
  Path path{{}, Matrix(grid.size(), splits.count()), held_out_weights(splits, part_weights)};
  const auto gram = chosen.splits_from_gram ? std::make_unique<GramPath>(problem, splits) : nullptr;
  const Report report(problem, null);
  for (Solution& found : solve(problem, null, {}, grid, chosen, {gram.get()}))
    path.fits.push_back(report(std::move(found), grid.strengths()[path.fits.size()]));

  std::atomic<bool> converged = true;
  const auto validate = [&](Index split) {
    auto losses = path.held_out_losses.col(split);
    const PenaltyGrid own = grid.from(0, splits.penalty_scale(split, part_weights));
    try {
      const Vector first = gram ? gram->validate(own, split, part_weights) : Vector();
      losses.head(first.size()) = first;
      if (first.size() < grid.size() &&
          !validate_from_rows(problem, own.from(first.size()), splits, split,
                              losses.tail(grid.size() - first.size())))
        converged = false;
    } catch (const InvalidInput& error) {
      throw InvalidInput("in the training rows of split " + std::to_string(split) +
                         " of cv: " + error.what());
    }
  };
  if (chosen.splits_in_parallel) {
    parallel_for(splits.count(), validate);
  } else {
    for (Index split = 0; split < splits.count(); ++split) validate(split);
  }
  path.splits_converged = converged;
  return path;
}

}  // namespace lmfast
