// The extension's functions. Python has already checked types, dimensions and scalar arguments;
// _native.pyi describes the signatures.
#include "convert.hpp"
#include "lmfast/data/labels.hpp"
#include "lmfast/model/building_blocks.hpp"
#include "lmfast/model/least_squares.hpp"
#include "lmfast/model/logistic.hpp"
#include "lmfast/model/prediction.hpp"

namespace lmfast::bindings {
namespace {

constexpr std::array<std::string_view, 4> kSolvers{"auto", "newton", "lbfgs", "gd"};
constexpr std::array<std::string_view, 3> kLinks{"score", "probability", "log_probability"};

template <class Enum, class Names>
Enum parse(const Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InvalidInput("unknown option " + std::string(name));
  return static_cast<Enum>(found - names.begin());
}

const char* method_name(bool orthogonal) { return orthogonal ? "cod" : "cholesky"; }

py::tuple ols(py::handle x, const py::array& y, py::handle weights, bool intercept, double l2,
              int threads) {
  const LeastSquaresFit fit =
      released(threads, [&, x = view(x), y = view(y), weights = view(weights)] {
        return fit_least_squares(x, y, weights, {intercept, l2});
      });
  const bool one = y.ndim() == 1;
  const auto by_target = [&](const Vector& values) -> py::object {
    if (one) return py::float_(values[0]);
    return frozen(to_array(values.data(), values.size()));
  };
  return py::make_tuple(frozen(to_rows(fit.params, one)), fit.rank, to_tuple(fit.aliased),
                        method_name(fit.orthogonal), fit.n_obs, by_target(fit.sse),
                        by_target(fit.r2), fit.refinements);
}

py::tuple logistic(py::handle x, py::handle y, py::handle weights, py::handle offset,
                   py::handle trials, bool intercept, double l2, std::string_view solver,
                   py::handle start, double tolerance, std::optional<int> max_iterations,
                   std::optional<double> learning_rate, int threads) {
  const BinomialData data{view(y), view(weights), view(offset), view(trials)};
  const LikelihoodOptions options{{intercept, l2}, parse<Solver>(kSolvers, solver),
                                  tolerance,       max_iterations,
                                  learning_rate,   to_matrix(start)};
  const LogisticFit fit =
      released(threads, [&, x = view(x)] { return fit_logistic(x, data, options); });
  const py::object blamed =
      fit.separation.size() > 0 ? py::object(to_tuple(fit.separating_columns)) : py::none();
  return py::make_tuple(blamed, frozen(to_rows(fit.params, true)), fit.rank, to_tuple(fit.aliased),
                        kSolvers.at(static_cast<std::size_t>(fit.solver)), fit.n_obs, fit.converged,
                        frozen(to_array(fit.history.data(), count_of(fit.history))), fit.deviance,
                        fit.null_deviance);
}

py::array predict_rows(py::handle x, const py::array_t<double, py::array::c_style>& params,
                       py::handle offset, std::string_view link_name, int threads) {
  const ArrayView rows = view(x);
  const auto link = parse<Link>(kLinks, link_name);
  const bool one = params.ndim() == 1;
  const Eigen::Map<const Matrix> by_score(params.data(), params.shape(one ? 0 : 1),
                                          one ? 1 : params.shape(0));
  const Index width = one && link != Link::score ? 2 : by_score.cols();
  py::array_t<double> out = one && link == Link::score ? py::array_t<double>(rows.rows)
                                                       : py::array_t<double>({rows.rows, width});
  released(threads, [&, offset = view(offset), data = out.mutable_data()] {
    predict(rows, by_score, offset, link, {data, rows.rows, width});
  });
  return out;
}

template <void (*Function)(const ArrayView&, double*)>
py::array elementwise(py::handle z, int threads) {
  const ArrayView values = view(z);
  py::array_t<double> out(values.rows);
  released(threads, [&, data = out.mutable_data()] { Function(values, data); });
  return out;
}

void define_kernels(py::module_& module) {
  module.def("sigmoid", elementwise<sigmoid>);
  module.def("log1pexp", elementwise<log1pexp>);
  module.def("gram", [](py::handle z, py::handle weights, int threads) {
    return to_rows(
        released(threads, [z = view(z), weights = view(weights)] { return gram_of(z, weights); }),
        false);
  });
  module.def("solve_normal", [](py::handle a, const py::array& b, int threads) {
    const NormalSolution solution =
        released(threads, [epsilon = view(a).epsilon, a = to_matrix(a), b = to_matrix(b)] {
          return solve_normal(a, b, epsilon);
        });
    return py::make_tuple(to_rows(solution.x, b.ndim() == 1), solution.rank,
                          method_name(solution.orthogonal));
  });
  module.def("logistic_derivatives", [](py::handle z, py::handle y, py::handle beta,
                                        bool with_hessian, int threads) {
    const Derivatives at = released(threads, [&, z = view(z), y = view(y), beta = to_matrix(beta)] {
      return logistic_derivatives(z, y, beta, with_hessian);
    });
    return py::make_tuple(at.totals.loss, to_rows(at.gradient, true), to_rows(at.hessian, false));
  });
}

}  // namespace

PYBIND11_MODULE(LMFAST_MODULE, module) {
  module.attr("eigen") =
      py::str("{}.{}.{}").format(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  module.attr("compiler") = LMFAST_COMPILER;
  module.def("available_cpus", [] { return Execution{}.thread_count(); });
  module.def("two_labels", [](py::handle y, int threads) {
    return released(threads, [y = view(y)] { return two_labels(y); });
  });
  module.def("ols", ols);
  module.def("logistic", logistic);
  module.def("predict", predict_rows);
  define_kernels(module);
}

}  // namespace lmfast::bindings
