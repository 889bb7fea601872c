// A covariance lives in Python as a tuple of arrays, which any build of the extension can read.
#pragma once

#include "convert.hpp"
#include "lmfast/inference/covariance.hpp"
#include "lmfast/inference/robust.hpp"

namespace lmfast::bindings {

// The tuple lists the members of Covariance in order.
inline py::object to_state(const std::optional<Covariance>& covariance) {
  if (!covariance) return py::none();
  const auto vector = [](const Vector& values) { return to_array(values.data(), values.size()); };
  const auto matrix = [](const Matrix& values) {
    return values.size() > 0 ? py::object(to_rows(values, false)) : py::none();
  };
  const auto& [clusters, intercept, coordinates, root, sigmas, meats, resolution, null, slack, lone,
               overlaps, levels] = *covariance;
  py::object of_levels = py::none();
  if (levels) {
    const auto& [first, reference, means, mean_errors, weights, variances, cross, parts] = *levels;
    of_levels = py::make_tuple(first, reference, to_rows(means, false), vector(mean_errors),
                               vector(weights), vector(variances), matrix(cross), matrix(parts));
  }
  return py::make_tuple(clusters, intercept, vector(coordinates.shift), vector(coordinates.scale),
                        to_rows(root, false), vector(sigmas), matrix(meats), resolution,
                        matrix(null), matrix(slack), matrix(lone), matrix(overlaps), of_levels);
}

inline Matrix stored_matrix(const py::tuple& state, std::size_t k) {
  return state[k].is_none() ? Matrix() : Matrix(by_columns(state[k].cast<Doubles>()));
}

inline std::optional<LevelCovariance> to_level_covariance(const py::object& given) {
  if (given.is_none()) return std::nullopt;
  const py::tuple state = given;
  const auto part = std::bind_front(stored_matrix, state);
  return LevelCovariance{state[0].cast<Index>(),
                         state[1].cast<bool>(),
                         part(2),
                         part(3),
                         part(4),
                         part(5),
                         part(6),
                         part(7)};
}

inline Covariance to_covariance(const py::tuple& state) {
  const auto part = std::bind_front(stored_matrix, state);
  return {state[0].cast<Index>(),
          state[1].cast<bool>(),
          {part(2), part(3)},
          part(4),
          part(5),
          part(6),
          state[7].cast<double>(),
          part(8),
          part(9),
          part(10),
          part(11),
          to_level_covariance(state[12])};
}

// Runs query(covariance, target) for each target, and stacks the flattened results.
template <class Query>
py::array for_each_target(const py::tuple& state, int threads, const Query& query) {
  const Covariance covariance = to_covariance(state);
  const auto stack = [&] {
    Matrix all;
    for (Index target = 0; target < covariance.sigmas.size(); ++target) {
      const auto values = query(covariance, target);
      all.resize(values.size(), covariance.sigmas.size());
      std::copy_n(values.data(), values.size(), all.col(target).data());
    }
    return all;
  };
  return to_rows(released(threads, stack), false);
}

// Classical errors are those of one target in units of its sigma, so they are found only once.
template <class Query>
py::array errors_by_target(const py::tuple& state, int threads, const Query& query) {
  if (!state[6].is_none() || py::len(state[5]) == 1) return for_each_target(state, threads, query);
  Covariance unit = to_covariance(state);
  const Vector sigmas = std::exchange(unit.sigmas, Vector::Ones(1));
  return to_rows(released(threads, [&] { return Matrix(query(unit, 0) * sigmas.transpose()); }),
                 false);
}

inline void define_inference(py::module_& module) {
  module.def("default_lags", default_lags);
  module.def("sigmas", [](const py::tuple& state) { return py::object(state[5]); });
  module.def("standard_errors", [](const py::tuple& state, int threads) {
    return errors_by_target(state, threads, standard_errors);
  });
  module.def("covariance_matrices", [](const py::tuple& state, int threads) {
    return for_each_target(state, threads, covariance_matrix);
  });
  module.def("score_errors", [](const py::tuple& state, py::handle x, int threads) {
    return errors_by_target(state, threads,
                            [x = view(x)](const Covariance& covariance, Index target) {
                              return score_errors(covariance, target, x);
                            });
  });
  module.def("wald_statistics", [](const py::tuple& state, const Doubles& contrasts,
                                   const Doubles& gaps, int threads) {
    const auto test = [contrasts = Matrix(by_columns(contrasts)), gaps = by_columns(gaps)](
                          const Covariance& covariance, Index target) {
      return std::array{wald_statistic(covariance, target, contrasts, gaps.col(target))};
    };
    return for_each_target(state, threads, test);
  });
  module.def("unit_leverages", [](const py::tuple& state, py::handle x, int threads) {
    const Vector values = released(threads, [covariance = to_covariance(state), x = view(x)] {
      return unit_leverages(covariance, x);
    });
    return to_array(values.data(), values.size());
  });
  module.def("dependencies",
             [](const py::tuple& state) { return dependencies(to_covariance(state)); });
}

}  // namespace lmfast::bindings
