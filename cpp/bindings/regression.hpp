// Regressions and their paths. Each fit comes back as a dictionary of its result's fields.
#pragma once

#include "inference.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/fixed_effects.hpp"
#include "lmfast/fit/large_factor.hpp"
#include "lmfast/fit/path.hpp"
#include "lmfast/fit/ridge_search.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "options.hpp"

namespace lmfast::bindings {

inline void add_least_squares(py::dict& fields, const Fit& fit, bool one) {
  const auto by_target = [&](double ResidualStatistics::* statistic) -> py::object {
    if (one) return py::float_(fit.targets[0].*statistic);
    py::array_t<double> values(count_of(fit.targets));
    std::ranges::transform(fit.targets, values.mutable_data(), statistic);
    return frozen(values);
  };
  fields["loglik"_key] = by_target(&ResidualStatistics::log_likelihood);
  fields["sse"_key] = by_target(&ResidualStatistics::sse);
  fields["r2"_key] = by_target(&ResidualStatistics::r2);
  if (!std::isnan(fit.targets[0].r2_within))
    fields["_r2_within"_key] = by_target(&ResidualStatistics::r2_within);
  fields["_sigma"_key] = by_target(&ResidualStatistics::sigma);
  fields["_f_statistic"_key] = by_target(&ResidualStatistics::f_statistic);
  fields["n_refinements"_key] = fit.refinements;
}

inline void add_likelihood(py::dict& fields, const Fit& fit, bool one) {
  fields["loglik"_key] = fit.log_likelihood;
  fields["loss_history"_key] = frozen(to_array(fit.history.data(), count_of(fit.history)));
  fields["deviance"_key] = 2 * fit.loss;
  fields["null_deviance"_key] = 2 * fit.null_loss;
  if (!one) {
    fields["_by_class"_key] =
        fit.by_class.size() > 0 ? py::object(frozen(to_rows(fit.by_class, false))) : py::none();
  }
  if (!std::isnan(fit.dispersion)) fields["_dispersion"_key] = fit.dispersion;
  if (!std::isnan(fit.shape)) fields["_shape"_key] = fit.shape;
  if (!std::isnan(fit.shape_error)) fields["_shape_error"_key] = fit.shape_error;
  if (fit.separated) {
    fields["separation"_key] =
        py::make_tuple(to_tuple(fit.separation.columns), to_tuple(fit.separation.classes));
  }
}

inline py::handle name_of(Solver solver) {
  static const py::handle kNames = py::tuple(py::cast(kSolvers)).release();
  return PyTuple_GET_ITEM(kNames.ptr(), static_cast<Py_ssize_t>(solver));
}

// With `one` target or score, `params` is a vector.
inline py::dict to_fields(const Fit& fit, bool one) {
  py::dict fields;
  fields["params"_key] = frozen(to_rows(fit.params, one));
  fields["rank"_key] = fit.rank;
  fields["_aliased"_key] = to_tuple(fit.aliased);
  fields["n_obs"_key] = fit.n_obs;
  fields["converged"_key] = fit.converged;
  fields["solver"_key] = name_of(fit.solver);
  fields["l1"_key] = fit.l1;
  fields["l2"_key] = fit.l2;
  if (fit.bounded) fields["_method"_key] = "bounded";
  fields["_covariance"_key] = to_state(fit.covariance);
  if (fit.errors > Errors::classical)
    fields["_cov"_key] = kErrors.at(static_cast<std::size_t>(fit.errors));
  (fit.targets.empty() ? add_likelihood : add_least_squares)(fields, fit, one);
  return fields;
}

inline py::dict fit(std::string_view family, py::handle data, bool one, py::handle options,
                    py::handle solver, int threads) {
  const auto run = [&, rows = to_observations(data), wanted = to_regression_options(options),
                    how = to_solver_options(solver)] {
    return fit_model(pose(rows, family, wanted), how);
  };
  return to_fields(released(threads, run), one);
}

// Takes the codes of some factors, and where each one's levels start.
inline py::dict fit_effects(std::string_view family, py::handle data, bool one, py::handle options,
                            py::handle solver, py::handle codes, const Indices& starts,
                            int threads) {
  const auto run = [&, rows = to_observations(data), wanted = to_regression_options(options),
                    how = to_solver_options(solver), factors = Factors{view(codes), starts}] {
    return fit_fixed_effects(rows, factors, family, wanted, how);
  };
  const FixedEffectsFit found = released(threads, run);
  py::dict fields = to_fields(found.fit, one);
  fields["_effects"_key] =
      py::make_tuple(to_rows(found.effects, one), to_rows(found.marks, true), found.rank);
  fields["n_removed"_key] = found.removed;
  return fields;
}

inline py::dict fit_factor(std::string_view family, py::handle data, bool one, py::handle options,
                           py::handle solver, py::handle codes, Index levels, Index first,
                           int threads) {
  const auto run = [&, rows = to_observations(data), wanted = to_regression_options(options),
                    how = to_solver_options(solver), factor = Factors{view(codes), {0, levels}}] {
    return fit_with_factor(rows, factor, first, family, wanted, how);
  };
  return to_fields(released(threads, run), one);
}

// Holds the strengths, their count, min_ratio, whether splits scale them, and a progress callback.
using Grid = std::tuple<std::vector<double>, Index, std::optional<double>, bool, py::handle>;

inline py::tuple path(std::string_view family, py::handle data, bool one, py::handle options,
                      const Grid& wanted, const std::array<py::handle, 3>& split_arrays,
                      int threads) {
  const auto& [strengths, count, min_ratio, scaled, tick] = wanted;
  PenaltyGrid grid(strengths, count, min_ratio);
  if (!tick.is_none()) {
    grid.tick = [callback = tick] { with_gil([&] { callback(); }); };
  }
  const Splits splits{view(split_arrays[0]), view(split_arrays[1]), view(split_arrays[2]), scaled};
  const Path found =
      released(threads, [&, rows = to_observations(data), unit = to_regression_options(options)] {
        return fit_path(pose(rows, family, unit), grid, splits);
      });
  py::list fits;
  for (const Fit& each : found.fits) fits.append(to_fields(each, one));
  return py::make_tuple(fits, grid.strengths(), to_rows(found.held_out_losses, false),
                        to_rows(found.held_out_weights, true), found.splits_converged);
}

// The loss with its gradient and its observed and expected Hessians, so that they can be checked.
inline py::tuple family_derivatives(std::string_view family, py::handle data,
                                    const py::array& params) {
  const Problem problem = pose(to_observations(data), family, {});
  const InputDesign design(true, problem.x);
  const Derivatives observed =
      derivatives(design, *problem.family, to_matrix(params), Curvature::full);
  const Derivatives expected =
      derivatives(design, *problem.family, to_matrix(params), Curvature::expected);
  return py::make_tuple(observed.totals.loss, to_rows(observed.gradient, true),
                        to_rows(observed.hessian, false), to_rows(expected.hessian, false));
}

inline void define_ridge_search(py::module_& module) {
  const auto begin = [](py::handle data, bool intercept, int threads) {
    return released(threads, [intercept, rows = to_observations(data)] {
      return std::make_unique<RidgeSearch>(pose(rows, "gaussian", {intercept, 1}));
    });
  };
  py::class_<RidgeSearch>(module, "RidgeSearch", py::module_local())
      .def(py::init(begin), py::keep_alive<1, 2>())
      .def("leave_one_out",
           [](const RidgeSearch& search, const std::vector<double>& ridges, bool with_errors,
              int threads) {
             const LeftOut found =
                 released(threads, [&] { return search.leave_one_out(ridges, with_errors); });
             return py::make_tuple(to_rows(found.squares, false), to_rows(found.errors, false));
           })
      .def("fit", [](const RidgeSearch& search, py::handle y, bool one, double l2, int threads) {
        return to_fields(
            released(threads, [&, targets = view(y)] { return search.fit(targets, l2); }), one);
      });
}

inline void define_regressions(py::module_& module) {
  define_ridge_search(module);
  define_options(module);
  module.def("fit", fit);
  module.def("fit_effects", fit_effects);
  module.def("fit_factor", fit_factor);
  module.def("path", path);
  module.def("family_derivatives", family_derivatives);
}

}  // namespace lmfast::bindings
