// Reads the data and the options of a fit from Python objects, by the names of their attributes.
#pragma once

#include "convert.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast::bindings {

// Each enum's members in order, as users write them.
inline constexpr std::array kErrors{"none", "auto", "classical", "HC0", "HC1", "HC2", "HC3", "HAC"};
inline constexpr std::array kSolvers{"auto",     "newton", "lbfgs",       "gd", "cd",
                                     "cholesky", "cod",    "tridiagonal", "cg"};
inline constexpr std::array kMethods{
    "normal_equations", "gram_path", "newton",          "proximal_newton", "matrix_free",
    "gradient_descent", "dual",      "mixed_precision", "row_space"};

template <class Enum>
void define_enum(py::module_& module, const char* name, std::span<const char* const> members) {
  py::enum_<Enum> bound(module, name, py::module_local());
  for (Index k = 0; k < count_of(members); ++k) bound.value(members[k], static_cast<Enum>(k));
}

// Assigns an attribute to a field, unless it is None.
template <class T>
void assign(T& field, py::handle source, py::handle name) {
  const py::object value = source.attr(name);
  if (value.is_none()) return;
  if constexpr (std::is_same_v<T, ArrayView>) {
    field = view(value);
  } else if constexpr (Dense<T>) {
    field = to_matrix(value);
  } else {
    field = value.cast<T>();
  }
}

// Reads the arrays of a Python ModelData.
inline Observations to_observations(py::handle given) {
  Observations data;
  assign(data.x, given, "X"_key);
  assign(data.y, given, "y"_key);
  assign(data.sample_weight, given, "weights"_key);
  assign(data.offset, given, "offset"_key);
  assign(data.trials, given, "trials"_key);
  assign(data.shape, given, "shape"_key);
  if (const py::object classes = given.attr("classes"_key); !classes.is_none())
    data.classes = static_cast<Index>(py::len(classes));
  return data;
}

// These two read the Python classes RegressionOptions and SolverOptions, of _core/options.py.
inline RegressionOptions to_regression_options(py::handle given) {
  RegressionOptions options{.covariance = {Errors::automatic}};
  if (given.is_none()) return options;
  assign(options.intercept, given, "intercept"_key);
  assign(options.l2, given, "l2"_key);
  assign(options.l1, given, "l1"_key);
  assign(options.factors, given, "factors"_key);
  assign(options.standardize, given, "standardize"_key);
  assign(options.firth, given, "firth"_key);
  assign(options.lower, given, "lower"_key);
  assign(options.upper, given, "upper"_key);
  options.covariance.dispersion = given.attr("dispersion"_key).cast<std::optional<double>>();
  assign(options.covariance.errors, given, "errors"_key);
  assign(options.covariance.cluster, given, "cluster"_key);
  assign(options.covariance.lags, given, "lags"_key);
  return options;
}

inline SolverOptions to_solver_options(py::handle given) {
  SolverOptions options;
  if (given.is_none()) return options;
  assign(options.solver, given, "solver"_key);
  assign(options.start, given, "start"_key);
  assign(options.tolerance, given, "tolerance"_key);
  assign(options.max_iterations, given, "max_iterations"_key);
  assign(options.learning_rate, given, "learning_rate"_key);
  assign(options.method, given, "method"_key);
  return options;
}

inline void define_options(py::module_& module) {
  define_enum<Errors>(module, "Errors", kErrors);
  define_enum<Solver>(module, "Solver", kSolvers);
  define_enum<Method>(module, "Method", kMethods);
}

}  // namespace lmfast::bindings
