#include "lmfast/fit/path.hpp"

#include <atomic>

#include "lmfast/fit/existence.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/solve.hpp"
#include "lmfast/fit/theta.hpp"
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

// Each strength has its own θ, as a single fit would. The grid is chosen for the θ of a fit whose
// penalised coefficients are zero.
std::vector<Fit> fits_with_theta(const Problem& problem, PenaltyGrid& grid) {
  double theta = 1;
  SolverOptions warm;
  const auto fit_at = [&](double strength) {
    // The first climb should start well below the Poisson limit.
    Fit fit =
        fit_with_theta(problem.with(problem.penalty.times(strength)), warm, std::min(theta, 10.0));
    warm.start = fit.params;
    theta = fit.shape;
    return fit;
  };
  const auto first_strength = [&] {
    const Problem fixed = problem.with(with_theta(*problem.family, theta));
    PenaltyGrid first = grid.only_first();
    solve(fixed, fit_null_model(fixed), {}, first);
    return first;
  };
  if (!grid.chosen()) {
    constexpr double kOverwhelming = 1e6;
    fit_at(kOverwhelming * first_strength().strengths()[0]);  // This sets theta.
    grid.continue_from(first_strength());
  }
  std::vector<Fit> fits;
  for (const double strength : grid.strengths()) {
    fits.push_back(fit_at(strength));
    grid.tick();
  }
  return fits;
}

// Fits one split's training rows and scores its held-out ones. Returns whether every fit converged.
bool validate_from_rows(const Problem& problem, PenaltyGrid grid, const Splits& splits, Index split,
                        Eigen::Ref<Vector> losses) {
  const Family& family = *problem.family;
  const DerivedWeights training = splits.weights_of(splits.training, split, family.weights());
  const DerivedWeights held_out = splits.weights_of(splits.held_out, split, family.weights());
  const Problem seen = problem.with(family.reweighted(*training));
  if (unpenalized_separation(seen))
    throw InvalidInput("the columns with a penalty_factor of 0 separate the data");
  const InputDesign design(problem.intercept, problem.x);
  const std::unique_ptr<Family> unseen = family.reweighted(*held_out);
  // Deviances under different θ cannot be compared, but likelihoods can.
  if (family.lacks_shape()) {
    const std::vector<Fit> fits = fits_with_theta(seen, grid);
    const double scale = held_out->scale();
    for (Index k = 0; k < losses.size(); ++k) {
      const auto own = with_theta(*unseen, fits[k].shape);
      losses[k] = -own->log_likelihood(losses_at(design, *own, fits[k].params)[0] / scale) * scale /
                  held_out->total();
    }
    return std::ranges::all_of(fits, &Fit::converged);
  }
  const Solutions solutions = solve(seen, fit_null_model(seen), {}, grid);
  losses = losses_at(design, *unseen, side_by_side(solutions)) /
           (held_out->total() / (family.is_least_squares() ? 2 : 1));
  return std::ranges::all_of(solutions, &Solution::converged);
}

}  // namespace

Path fit_path(const Problem& problem, PenaltyGrid& grid, const Splits& splits) {
  if (!problem.penalty.any())
    throw InvalidInput("penalty_factor is 0 for every column, so there is no path");
  const Plan chosen = plan(problem, {}, grid.size(), splits);
  const auto no_estimate = [](SeparationReport separation) {
    Fit none{{.separated = true}};
    none.separation = std::move(separation);
    return Path{{none}};
  };
  const bool lacks_shape = problem.family->lacks_shape();
  const NullModel null = lacks_shape ? NullModel{} : fit_null_model(problem);
  if (const auto separation = unpenalized_separation(problem)) return no_estimate(*separation);

  const Vector part_weights = splits.part_weights(problem.weights());
  Path path{{}, Matrix(grid.size(), splits.count()), held_out_weights(splits, part_weights)};
  const auto gram = chosen.splits_from_gram ? std::make_unique<GramPath>(problem, splits) : nullptr;
  if (lacks_shape) {
    path.fits = fits_with_theta(problem, grid);
  } else {
    const Report report(problem, null);
    for (Solution& found : solve(problem, null, {}, grid, chosen, {gram.get()}))
      path.fits.push_back(report(std::move(found), grid.strengths()[path.fits.size()]));
  }
  for (Index k = 0; may_separate_within_bounds(problem) && k < grid.size(); ++k) {
    if (const auto separation = separation_within_bounds(problem, path.fits[k].params))
      return no_estimate(*separation);
  }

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
