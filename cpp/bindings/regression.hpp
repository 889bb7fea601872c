// Regressions and their paths. Each fit comes back as a dictionary of its result's fields.
#pragma once

#include "inference.hpp"
#include "lmfast/loss/logistic.hpp"
#include "lmfast/loss/softmax.hpp"
#include "lmfast/model/logistic.hpp"
#include "lmfast/model/multinomial.hpp"
#include "lmfast/model/paths/least_squares_path.hpp"
#include "lmfast/model/paths/likelihood_path.hpp"

namespace lmfast::bindings {

inline constexpr std::array<std::string_view, 5> kSolvers{"auto", "newton", "lbfgs", "gd", "cd"};
inline constexpr std::array<std::string_view, 5> kMethods{"cholesky", "cod", "cd", "tridiagonal",
                                                          "lbfgs"};
inline constexpr std::array<std::string_view, 7> kErrors{"none", "auto", "classical", "HC0",
                                                         "HC1",  "HC2",  "HC3"};

// intercept, l2, l1, factors, standardize, cov, cluster
using Model = std::tuple<bool, double, double, py::handle, bool, std::string_view, py::handle>;

// solver, start, tolerance, max_iterations, learning_rate
using Settings =
    std::tuple<std::string_view, py::object, double, std::optional<int>, std::optional<double>>;

inline RegressionOptions to_options(const Model& model) {
  const auto& [intercept, l2, l1, factors, standardize, errors, cluster] = model;
  RegressionOptions options{.intercept = intercept,
                            .l2 = l2,
                            .covariance = {parse<Errors>(kErrors, errors), view(cluster)},
                            .l1 = l1,
                            .standardize = standardize};
  if (!factors.is_none()) options.factors = to_matrix(factors);
  return options;
}

inline LikelihoodOptions to_options(const Model& model, const Settings& settings) {
  const auto& [solver, start, tolerance, max_iterations, learning_rate] = settings;
  LikelihoodOptions options{to_options(model), parse<Solver>(kSolvers, solver), tolerance,
                            max_iterations, learning_rate};
  options.start = to_matrix(start);
  return options;
}

// With `one` target or score, `params` is a vector.
template <class Fit>
py::dict shared_fields(const Fit& fit, bool one) {
  py::dict fields;
  fields["params"_key] = frozen(to_rows(fit.params, one));
  fields["rank"_key] = fit.rank;
  fields["_aliased"_key] = to_tuple(fit.aliased);
  fields["n_obs"_key] = fit.n_obs;
  fields["converged"_key] = fit.converged;
  fields["_covariance"_key] = to_state(fit.covariance);
  return fields;
}

inline py::dict to_fields(const LeastSquaresFit& fit, bool one) {
  const auto by_target = [&](double ResidualStatistics::* statistic) -> py::object {
    if (one) return py::float_(fit.targets[0].*statistic);
    py::array_t<double> values(count_of(fit.targets));
    std::ranges::transform(fit.targets, values.mutable_data(), statistic);
    return frozen(values);
  };
  py::dict fields = shared_fields(fit, one);
  fields["solver"_key] = kMethods.at(static_cast<std::size_t>(fit.method));
  fields["loglik"_key] = by_target(&ResidualStatistics::log_likelihood);
  fields["sse"_key] = by_target(&ResidualStatistics::sse);
  fields["r2"_key] = by_target(&ResidualStatistics::r2);
  fields["_sigma"_key] = by_target(&ResidualStatistics::sigma);
  fields["_f_statistic"_key] = by_target(&ResidualStatistics::f_statistic);
  fields["n_refinements"_key] = fit.refinements;
  return fields;
}

inline py::dict to_fields(const LikelihoodFit& fit, bool one) {
  py::dict fields = shared_fields(fit, one);
  fields["solver"_key] = kSolvers.at(static_cast<std::size_t>(fit.solver));
  fields["loglik"_key] = fit.log_likelihood;
  fields["loss_history"_key] = frozen(to_array(fit.history.data(), count_of(fit.history)));
  fields["deviance"_key] = 2 * fit.loss;
  fields["null_deviance"_key] = 2 * fit.null_loss;
  if (!one) {
    const Vector& first = fit.first_class;
    fields["_first_class"_key] =
        first.size() > 0 ? py::object(to_array(first.data(), first.size())) : py::none();
  }
  if (fit.separated)
    fields["blame"_key] = py::make_tuple(to_tuple(fit.blame.columns), to_tuple(fit.blame.classes));
  return fields;
}

inline py::dict ols(py::handle x, py::handle y, bool one, py::handle weights, const Model& model,
                    int threads) {
  const auto fit = [x = view(x), y = view(y), weights = view(weights),
                    options = to_options(model)] {
    return fit_least_squares(x, y, weights, options);
  };
  return to_fields(released(threads, fit), one);
}

inline py::dict logistic(py::handle x, py::handle y, py::handle weights, py::handle offset,
                         py::handle trials, bool firth, const Model& model,
                         const Settings& settings, int threads) {
  const BinomialData data{view(y), view(weights), view(offset), view(trials)};
  LikelihoodOptions options = to_options(model, settings);
  options.firth = firth;
  const auto fit = [&, x = view(x)] { return fit_logistic(x, data, options); };
  return to_fields(released(threads, fit), true);
}

inline py::dict multinomial(py::handle x, py::handle y, Index classes, py::handle weights,
                            const Model& model, const Settings& settings, int threads) {
  const auto fit = [classes, x = view(x), y = view(y), weights = view(weights),
                    options = to_options(model, settings)] {
    return fit_multinomial(x, y, classes, weights, options);
  };
  return to_fields(released(threads, fit), false);
}

// l1_ratio, strengths, count, min_ratio, whether splits scale them, tick
using Grid =
    std::tuple<double, std::vector<double>, Index, std::optional<double>, bool, py::handle>;

// `scores` is 0 for least squares, 1 for logistic regression, and else the classes of a softmax.
inline py::tuple path(py::handle x_array, py::handle y_array, Index scores,
                      py::handle weights_array, const Model& model, const Grid& wanted,
                      const std::array<py::handle, 3>& split_arrays, int threads) {
  const auto& [l1_ratio, strengths, count, min_ratio, scaled, tick] = wanted;
  PenaltyGrid grid(l1_ratio, strengths, count, min_ratio);
  if (!tick.is_none()) {
    grid.tick = [callback = tick] { with_gil([&] { callback(); }); };
  }
  const ArrayView x = view(x_array);
  const ArrayView y = view(y_array);
  const LikelihoodOptions options{to_options(model)};
  const Splits splits{view(split_arrays[0]), view(split_arrays[1]), view(split_arrays[2]), scaled};
  const Weights weights = check_regression(x, y, view(weights_array), options);
  const auto report = [&](const auto& found) {
    py::list fits;
    for (const auto& fit : found.fits) fits.append(to_fields(fit, scores < 2));
    return py::make_tuple(fits, grid.strengths(), to_rows(found.held_out_losses, false),
                          to_rows(found.held_out_weights, true), found.splits_converged);
  };
  if (scores == 0)
    return report(released(
        threads, [&] { return least_squares_path(x, y, weights, options, grid, splits); }));
  return report(released(threads, [&] {
    if (scores == 1) return likelihood_path(x, LogisticLoss(y, weights, {}), options, grid, splits);
    return likelihood_path(x, SoftmaxLoss(y, weights, scores), options, grid, splits);
  }));
}

inline void define_regressions(py::module_& module) {
  module.def("ols", ols);
  module.def("logistic", logistic);
  module.def("multinomial", multinomial);
  module.def("path", path);
}

}  // namespace lmfast::bindings
