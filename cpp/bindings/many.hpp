// Fits by group and by window. Each returns (params, stderr, n_obs, status).
#pragma once

#include "lmfast/data/clusters.hpp"
#include "lmfast/fit/groups.hpp"
#include "lmfast/fit/rolling.hpp"
#include "regression.hpp"

namespace lmfast::bindings {

using Wholes = Packed<Index>;

template <class FitAll>
py::tuple many_fits(std::string_view family, py::handle given, py::handle wanted, Index count,
                    int threads, const FitAll& fit_all) {
  const Observations data = to_observations(given);
  const RegressionOptions options = to_regression_options(wanted);
  const Index size = Index{options.intercept} + data.x.cols;
  Doubles params({count, size});
  Doubles errors({count, size});
  py::array_t<std::int64_t> n_obs(count);
  py::array_t<std::uint8_t> status(count);
  const ManyFits out{size, params.mutable_data(), errors.mutable_data(), n_obs.mutable_data(),
                     reinterpret_cast<Status*>(status.mutable_data())};
  released(threads, [&] { fit_all(pose(data, family, options), out); });
  return py::make_tuple(frozen(params), frozen(errors), frozen(n_obs), frozen(status));
}

inline void define_many(py::module_& module) {
  module.def("rows_by_group", [](const Wholes& codes, Index count) {
    const RowsByGroup sorted(values_of(codes), count);
    return py::make_tuple(Wholes(codes.size(), sorted.rows.data()),
                          Wholes(count + 1, sorted.starts.data()));
  });
  module.def("fit_groups", [](std::string_view family, py::handle data, py::handle options,
                              const Wholes& rows, const Wholes& starts, int threads) {
    const Grouping groups{values_of(rows), values_of(starts)};
    return many_fits(
        family, data, options, groups.count(), threads,
        [&](const Problem& whole, const ManyFits& out) { fit_groups(whole, groups, out); });
  });
  module.def("rolling",
             [](py::handle data, py::handle options, Index window, Index least_rows, int threads) {
               return many_fits("gaussian", data, options, to_observations(data).x.rows, threads,
                                [&](const Problem& whole, const ManyFits& out) {
                                  rolling_least_squares(whole, window, least_rows, out);
                                });
             });
}

}  // namespace lmfast::bindings
