// The extension's functions. Python has already checked types, dimensions and scalar arguments;
// _core/native.pyi describes the signatures.
#include "arrow.hpp"
#include "convert.hpp"
#include "inference.hpp"
#include "lmfast/data/labels.hpp"
#include "lmfast/model/building_blocks.hpp"
#include "lmfast/model/generative.hpp"
#include "lmfast/model/prediction.hpp"
#include "many.hpp"
#include "regression.hpp"
#include "sources.hpp"
#include "tables.hpp"

namespace lmfast::bindings {
namespace {

constexpr std::array<std::string_view, 4> kOutputs{"score", "probability", "log_probability",
                                                   "label"};

template <auto Fit, class... Settings>
py::tuple generative(py::handle x, py::handle y, Index classes, py::handle weights,
                     py::handle priors, const std::optional<Doubles>& summarized,
                     Settings... settings, int threads) {
  const auto summary =
      summarized ? from_stored<ClassSummary>(values_of(*summarized)) : ClassSummary{};
  const LabelledData data{view(x),
                          view(y),
                          classes,
                          view(weights),
                          to_matrix(priors).reshaped(),
                          summarized ? &summary : nullptr};
  const GenerativeFit fit = released(threads, [&] { return Fit(data, settings...); });
  const auto vector = [](const Matrix& values) { return frozen(to_rows(values, true)); };
  const auto rows = [](const Matrix& values) { return frozen(to_rows(values, false)); };
  return py::make_tuple(vector(fit.priors), rows(fit.means), fit.n_obs, vector(fit.scale),
                        rows(fit.dispersion), rows(fit.params), fit.rank, rows(fit.whitening),
                        vector(fit.constants), rows(fit.local_params));
}

// Runs write(output, out) on a new array: with `scores` columns for scores (a vector if 0), with
// one for each class for probabilities, and a vector for labels.
template <class Write>
py::array predicted(Index rows, Index scores, Index classes, std::string_view output_name,
                    int threads, const Write& write) {
  const auto output = parse<Output>(kOutputs, output_name);
  Index width = output == Output::score ? scores : classes;
  if (output == Output::label) width = 0;
  Doubles out = width == 0 ? Doubles(rows) : Doubles({rows, width});
  released(threads, [&, data = out.mutable_data()] {
    write(output, RowMajorMap(data, rows, std::max<Index>(width, 1)));
  });
  return out;
}

py::array predict_linear(py::handle x, const Doubles& params, py::handle offset, bool indicators,
                         std::string_view output, int threads) {
  const ArrayView rows = view(x);
  const auto coef = by_columns(params);
  return predicted(rows.rows, params.ndim() == 1 ? 0 : coef.cols(), coef.cols() + 1, output,
                   threads, [&, offset = view(offset)](Output chosen, RowMajorMap out) {
                     predict(rows, coef, offset, indicators, chosen, out);
                   });
}

// One row of `coef` gives the log-odds of two classes, and several give each class its score.
py::array predict_from_coef(py::handle x, const Doubles& coef, const Doubles& intercepts,
                            std::string_view output, int threads) {
  const ArrayView rows = view(x);
  const auto slopes = by_columns(coef);
  if (slopes.rows() != rows.cols || intercepts.size() != slopes.cols())
    throw InvalidInput("X has " + std::to_string(rows.cols) +
                       " columns, which do not match coef_ and intercept_");
  const LinearModel model{slopes, by_columns(intercepts), slopes.cols() == 1};
  return predicted(rows.rows, coef.ndim() == 1 ? 0 : slopes.cols(),
                   std::max<Index>(slopes.cols(), 2), output, threads,
                   [&](Output chosen, RowMajorMap out) { predict(rows, model, {}, chosen, out); });
}

py::array predict_quadratic(py::handle x, const Doubles& means, const Doubles& scale,
                            const Doubles& whitening, const Doubles& constants,
                            std::string_view output, int threads) {
  const ArrayView rows = view(x);
  const QuadraticModel model{by_columns(means), by_columns(scale).col(0), by_columns(whitening),
                             by_columns(constants).col(0)};
  return predicted(rows.rows, constants.size(), constants.size(), output, threads,
                   [&](Output chosen, RowMajorMap out) { predict(rows, model, chosen, out); });
}

py::array predict_local(py::handle x, const Doubles& means, const Doubles& params,
                        std::string_view output, int threads) {
  const ArrayView rows = view(x);
  const auto centres = by_columns(means);
  return predicted(rows.rows, centres.cols(), centres.cols(), output, threads,
                   [&, local = by_columns(params)](Output chosen, RowMajorMap out) {
                     predict_locally(rows, centres, local, chosen, out);
                   });
}

// Runs write(z, out) on a new vector with an entry for each row.
py::array elementwise(py::handle z, int threads, const auto& write) {
  const ArrayView values = view(z);
  py::array_t<double> out(values.rows);
  released(threads, [&, data = out.mutable_data()] { write(values, data); });
  return out;
}

void define_kernels(py::module_& module) {
  module.def("inverse_link", [](std::string_view family, py::handle z, int threads) {
    return elementwise(z, threads, std::bind_front(inverse_link, family));
  });
  module.def("log1pexp",
             [](py::handle z, int threads) { return elementwise(z, threads, log1pexp); });
  module.def("softmax", [](py::handle z, std::string_view output, int threads) {
    const ArrayView rows = view(z);
    return predicted(rows.rows, rows.cols, rows.cols, output, threads,
                     [&](Output chosen, RowMajorMap out) { softmax(rows, chosen, out); });
  });
  module.def("gram", [](py::handle z, py::handle weights, int threads) {
    return to_rows(
        released(threads, [z = view(z), weights = view(weights)] { return gram_of(z, weights); }),
        false);
  });
  module.def("solve_normal", [](py::handle a, const py::array& b, int threads) {
    const NormalSolution solution =
        released(threads, [a = view(a), b = to_matrix(b)] { return solve_normal(a, b); });
    return py::make_tuple(to_rows(solution.x, b.ndim() == 1), solution.rank,
                          solution.orthogonal ? "cod" : "cholesky");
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

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
void translate_row_error(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const InvalidRow& error) {
    const std::string_view message = error.what();
    const std::size_t end = error.position + std::to_string(error.row).size();
    const py::object kind = py::module_::import("lmfast._core.exceptions").attr("RowError");
    py::set_error(kind, kind(message.substr(0, error.position), error.row, message.substr(end)));
  }
}

}  // namespace

PYBIND11_MODULE(LMFAST_MODULE, module) {
  py::register_local_exception_translator(translate_row_error);
  module.attr("eigen") = LMFAST_EIGEN;
  module.attr("compiler") = LMFAST_COMPILER;
  module.def("available_cpus", available_cpus);
  module.def("distinct_labels", [](py::handle y, int threads) {
    return released(threads, [y = view(y)] { return distinct_labels(y); });
  });
  module.def("occurring", [](const Packed<std::int64_t>& values) -> py::object {
    const auto found = released(1, [own = values_of(values)] { return occurring(own); });
    if (!found) return py::none();
    return py::make_tuple(found->first,
                          py::array_t<std::uint8_t>(found->second.size(), found->second.data()));
  });
  module.def("lda", generative<fit_lda, double, bool>);
  module.def("qda", generative<fit_qda, double, double, bool>);
  module.def("gaussian_nb", generative<fit_gaussian_nb, bool, double>);
  module.def("bernoulli_nb", generative<fit_bernoulli_nb, double, bool>);
  module.def("predict_linear", predict_linear);
  module.def("predict_from_coef", predict_from_coef);
  module.def("predict_local", predict_local);
  module.def("predict_quadratic", predict_quadratic);
  module.def("table_from_arrow", table_from_arrow);
  define_tables(module);
  define_regressions(module);
  define_inference(module);
  define_sources(module);
  define_many(module);
  define_kernels(module);
}

}  // namespace lmfast::bindings
