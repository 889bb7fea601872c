// Fits by group and by window. Each returns (params, stderr, n_obs, status).
#pragma once

#include "lmfast/data/clusters.hpp"
#include "lmfast/model/many/groups.hpp"
#include "lmfast/model/many/rolling.hpp"
#include "regression.hpp"

namespace lmfast::bindings {

using Wholes = Packed<Index>;

template <class Fit>
py::tuple many_fits(const std::array<py::handle, 3>& arrays, Index count, bool intercept,
                    int threads, const Fit& fit) {
  const Observations data{view(arrays[0]), view(arrays[1]), view(arrays[2])};
  const Index size = Index{intercept} + data.x.cols;
  Doubles params({count, size});
  Doubles errors({count, size});
  py::array_t<std::int64_t> n_obs(count);
  py::array_t<std::uint8_t> status(count);
  const ManyFits out{size, params.mutable_data(), errors.mutable_data(), n_obs.mutable_data(),
                     reinterpret_cast<Status*>(status.mutable_data())};
  released(threads, [&] { fit(data, out); });
  return py::make_tuple(frozen(params), frozen(errors), frozen(n_obs), frozen(status));
}

inline void define_many(py::module_& module) {
  module.def("rows_by_group", [](const Wholes& codes, Index count) {
    const RowsByGroup sorted(values_of(codes), count);
    return py::make_tuple(Wholes(codes.size(), sorted.rows.data()),
                          Wholes(count + 1, sorted.starts.data()));
  });
  // `firth` is None for least squares.
  module.def("fit_groups",
             [](const std::array<py::handle, 3>& arrays, const Wholes& rows, const Wholes& starts,
                const Model& model, std::optional<bool> firth, int threads) {
               const Grouping groups{values_of(rows), values_of(starts)};
               LikelihoodOptions options{to_options(model)};
               options.firth = firth.value_or(false);
               return many_fits(arrays, groups.count(), options.intercept, threads,
                                [&](const Observations& data, const ManyFits& out) {
                                  if (firth) return logistic_by(data, groups, options, out);
                                  least_squares_by(data, groups, options, out);
                                });
             });
  module.def("rolling", [](const std::array<py::handle, 3>& arrays, Index window, Index least_rows,
                           bool intercept, int threads) {
    return many_fits(arrays, view(arrays[0]).rows, intercept, threads,
                     [&](const Observations& data, const ManyFits& out) {
                       rolling_least_squares(data, window, least_rows, intercept, out);
                     });
  });
}

}  // namespace lmfast::bindings
