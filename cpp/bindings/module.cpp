// The extension's functions. Python has already checked types, dimensions and scalar arguments;
// _native.pyi describes the signatures.
#include "convert.hpp"
#include "inference.hpp"
#include "lmfast/data/labels.hpp"
#include "lmfast/model/building_blocks.hpp"
#include "lmfast/model/generative.hpp"
#include "lmfast/model/least_squares.hpp"
#include "lmfast/model/logistic.hpp"
#include "lmfast/model/multinomial.hpp"
#include "lmfast/model/prediction.hpp"

namespace lmfast::bindings {
namespace {

constexpr std::array<std::string_view, 4> kSolvers{"auto", "newton", "lbfgs", "gd"};
constexpr std::array<std::string_view, 7> kErrors{"none", "auto", "classical", "HC0",
                                                  "HC1",  "HC2",  "HC3"};
constexpr std::array<std::string_view, 4> kLinks{"score", "probability", "log_probability",
                                                 "label"};

template <class Enum, class Names>
Enum parse(const Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InvalidInput("unknown option " + std::string(name));
  return static_cast<Enum>(found - names.begin());
}

const char* method_name(bool orthogonal) { return orthogonal ? "cod" : "cholesky"; }

// intercept, l2, cov, cluster
using Model = std::tuple<bool, double, std::string_view, py::handle>;

RegressionOptions to_options(const Model& model) {
  const auto& [intercept, l2, errors, cluster] = model;
  return {intercept, l2, {parse<Errors>(kErrors, errors), view(cluster)}};
}

py::tuple ols(py::handle x, const py::array& y, py::handle weights, const Model& model,
              int threads) {
  const LeastSquaresFit fit = released(
      threads, [x = view(x), y = view(y), weights = view(weights), options = to_options(model)] {
        return fit_least_squares(x, y, weights, options);
      });
  const bool one = y.ndim() == 1;
  const auto by_target = [&](const Vector& values) -> py::object {
    if (one) return py::float_(values[0]);
    return frozen(to_array(values.data(), values.size()));
  };
  return py::make_tuple(frozen(to_rows(fit.params, one)), fit.rank, to_tuple(fit.aliased),
                        method_name(fit.orthogonal), fit.n_obs, by_target(fit.log_likelihoods),
                        to_state(fit.covariance), by_target(fit.sse), by_target(fit.r2),
                        by_target(fit.sigma), by_target(fit.f_statistics), fit.refinements);
}

// solver, start, tolerance, max_iterations, learning_rate
using Settings =
    std::tuple<std::string_view, py::object, double, std::optional<int>, std::optional<double>>;

LikelihoodOptions to_options(const Model& model, const Settings& settings) {
  const auto& [solver, start, tolerance, max_iterations, learning_rate] = settings;
  LikelihoodOptions options{to_options(model), parse<Solver>(kSolvers, solver), tolerance,
                            max_iterations, learning_rate};
  options.start = to_matrix(start);
  return options;
}

py::tuple to_python(const LikelihoodFit& fit, bool one_score) {
  const py::object blame =
      fit.separated
          ? py::object(py::make_tuple(to_tuple(fit.blame.columns), to_tuple(fit.blame.classes)))
          : py::none();
  return py::make_tuple(frozen(to_rows(fit.params, one_score)), fit.rank, to_tuple(fit.aliased),
                        kSolvers.at(static_cast<std::size_t>(fit.solver)), fit.n_obs,
                        fit.log_likelihood, to_state(fit.covariance), fit.converged,
                        frozen(to_array(fit.history.data(), count_of(fit.history))), 2 * fit.loss,
                        2 * fit.null_loss, blame);
}

py::tuple logistic(py::handle x, py::handle y, py::handle weights, py::handle offset,
                   py::handle trials, bool firth, const Model& model, const Settings& settings,
                   int threads) {
  const BinomialData data{view(y), view(weights), view(offset), view(trials)};
  LikelihoodOptions options = to_options(model, settings);
  options.firth = firth;
  const auto fit = [&, x = view(x)] { return fit_logistic(x, data, options); };
  return to_python(released(threads, fit), true);
}

py::tuple multinomial(py::handle x, py::handle y, Index classes, py::handle weights,
                      const Model& model, const Settings& settings, int threads) {
  const auto fit = [classes, x = view(x), y = view(y), weights = view(weights),
                    options = to_options(model, settings)] {
    return fit_multinomial(x, y, classes, weights, options);
  };
  return to_python(released(threads, fit), false);
}

template <class Setting, GenerativeFit (*Fit)(const LabelledData&, Setting)>
py::tuple generative(py::handle x, py::handle y, Index classes, py::handle weights,
                     py::handle priors, Setting setting, int threads) {
  const LabelledData data{view(x), view(y), classes, view(weights), to_matrix(priors).reshaped()};
  const GenerativeFit fit = released(threads, [&] { return Fit(data, setting); });
  const auto vector = [](const Matrix& values) { return frozen(to_rows(values, true)); };
  const auto rows = [](const Matrix& values) { return frozen(to_rows(values, false)); };
  return py::make_tuple(vector(fit.priors), rows(fit.means), fit.n_obs, vector(fit.scale),
                        rows(fit.spread), rows(fit.params), fit.rank, rows(fit.whitening),
                        vector(fit.constants), rows(fit.local_params));
}

// Runs write(link, out) on a new array: with `scores` columns for scores (a vector if 0), with one
// for each class for probabilities, and a vector for labels.
template <class Write>
py::array linked(Index rows, Index scores, Index classes, std::string_view link_name, int threads,
                 const Write& write) {
  const auto link = parse<Link>(kLinks, link_name);
  Index width = link == Link::score ? scores : classes;
  if (link == Link::label) width = 0;
  Doubles out = width == 0 ? Doubles(rows) : Doubles({rows, width});
  released(threads, [&, data = out.mutable_data()] {
    write(link, RowMajorMap(data, rows, std::max<Index>(width, 1)));
  });
  return out;
}

py::array predict_linear(py::handle x, const Doubles& params, py::handle offset, bool indicators,
                         std::string_view link, int threads) {
  const ArrayView rows = view(x);
  const auto coef = by_columns(params);
  return linked(rows.rows, params.ndim() == 1 ? 0 : coef.cols(), coef.cols() + 1, link, threads,
                [&, offset = view(offset)](Link chosen, RowMajorMap out) {
                  predict(rows, coef, offset, indicators, chosen, out);
                });
}

py::array predict_quadratic(py::handle x, const Doubles& means, const Doubles& scale,
                            const Doubles& whitening, const Doubles& constants,
                            std::string_view link, int threads) {
  const ArrayView rows = view(x);
  const QuadraticModel model{by_columns(means), by_columns(scale).col(0), by_columns(whitening),
                             by_columns(constants).col(0)};
  return linked(rows.rows, constants.size(), constants.size(), link, threads,
                [&](Link chosen, RowMajorMap out) { predict(rows, model, chosen, out); });
}

py::array predict_local(py::handle x, const Doubles& means, const Doubles& params,
                        std::string_view link, int threads) {
  const ArrayView rows = view(x);
  const auto centres = by_columns(means);
  return linked(rows.rows, centres.cols(), centres.cols(), link, threads,
                [&, local = by_columns(params)](Link chosen, RowMajorMap out) {
                  predict_locally(rows, centres, local, chosen, out);
                });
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
  module.def("softmax", [](py::handle z, std::string_view link, int threads) {
    const ArrayView rows = view(z);
    return linked(rows.rows, rows.cols, rows.cols, link, threads,
                  [&](Link chosen, RowMajorMap out) { softmax(rows, chosen, out); });
  });
  module.def("gram", [](py::handle z, py::handle weights, int threads) {
    return to_rows(
        released(threads, [z = view(z), weights = view(weights)] { return gram_of(z, weights); }),
        false);
  });
  module.def("solve_normal", [](py::handle a, const py::array& b, int threads) {
    const NormalSolution solution =
        released(threads, [epsilon = view(a).epsilons().maxCoeff(), a = to_matrix(a),
                           b = to_matrix(b)] { return solve_normal(a, b, epsilon); });
    return py::make_tuple(to_rows(solution.x, b.ndim() == 1), solution.rank,
                          method_name(solution.orthogonal));
  });
  module.def("derivatives", [](py::handle z, py::handle y, const py::array& beta, bool with_hessian,
                               int threads) {
    const Derivatives at = released(threads, [&, z = view(z), y = view(y), beta = to_matrix(beta)] {
      return derivatives_of(z, y, beta, with_hessian);
    });
    return py::make_tuple(at.totals.loss, to_rows(at.gradient, beta.ndim() == 1),
                          to_rows(at.hessian, false));
  });
}

}  // namespace

PYBIND11_MODULE(LMFAST_MODULE, module) {
  module.attr("eigen") = LMFAST_EIGEN;
  module.attr("compiler") = LMFAST_COMPILER;
  module.def("available_cpus", [] { return Execution{}.thread_count(); });
  module.def("distinct_labels", [](py::handle y, int threads) {
    return released(threads, [y = view(y)] { return distinct_labels(y); });
  });
  module.def("ols", ols);
  module.def("logistic", logistic);
  module.def("multinomial", multinomial);
  module.def("lda", generative<double, fit_lda>);
  module.def("qda", generative<double, fit_qda>);
  module.def("gaussian_nb", generative<bool, fit_gaussian_nb>);
  module.def("bernoulli_nb", generative<double, fit_bernoulli_nb>);
  module.def("predict_linear", predict_linear);
  module.def("predict_local", predict_local);
  module.def("predict_quadratic", predict_quadratic);
  define_inference(module);
  define_kernels(module);
}

}  // namespace lmfast::bindings
