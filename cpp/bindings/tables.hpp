// Builds tables from the columns of a frame or the arrays of a sparse matrix.
#pragma once

#include "convert.hpp"
#include "lmfast/array/missing.hpp"
#include "lmfast/array/splines.hpp"

namespace lmfast::bindings {

// Columns cut from one array are joined again, since an array has the faster routes.
inline std::vector<DenseRun> runs_of(const std::vector<std::pair<Index, py::array>>& columns) {
  std::vector<DenseRun> runs;
  py::object last_base = py::none();
  for (const auto& [place, array] : columns) {
    const ArrayView next = view(array);
    const bool related = array.base() && last_base.is(array.base()) && !last_base.is_none();
    last_base = array.base() ? array.base() : py::none();
    if (related && next.cols == 1 && place == runs.back().first + runs.back().values.cols) {
      ArrayView& run = runs.back().values;
      const Index gap = next.data - run.address(0, run.cols - 1);
      if (next.scalar == run.scalar && next.row_stride == run.row_stride &&
          (run.cols == 1 || gap == run.col_stride)) {
        run.col_stride = gap;
        ++run.cols;
        continue;
      }
    }
    runs.push_back({place, next});
  }
  return runs;
}

// The starts (int64), columns (int32) and values (float64) of sparse rows, contiguous and checked.
using CsrArrays = std::optional<std::array<py::array, 3>>;

inline SparseRows sparse_rows(const CsrArrays& arrays) {
  if (!arrays) return {};
  const auto& [starts, columns, values] = *arrays;
  return {static_cast<const std::int64_t*>(starts.data()),
          static_cast<const std::int32_t*>(columns.data()),
          static_cast<const double*>(values.data())};
}

// The first column of each interaction, and the members of each of its parts.
using Interactions =
    std::vector<std::pair<Index, std::vector<std::tuple<py::array, CsrArrays, Index>>>>;

inline InteractionRows expand(Index rows, const Interactions& given, int threads) {
  std::vector<Interaction> interactions;
  for (const auto& [first, parts] : given) {
    interactions.push_back({first, {}});
    for (const auto& [values, contrasts, cols] : parts)
      interactions.back().parts.push_back({view(values), sparse_rows(contrasts), cols});
  }
  return released(threads, [&] { return sparse_columns(rows, interactions); });
}

// `epsilons` has one for each column, or is one for a table that holds a single array or matrix.
inline std::unique_ptr<HeldTable> make_table(std::pair<Index, Index> shape, const py::list& dense,
                                             const CsrArrays& sparse,
                                             const Interactions& interactions, py::handle epsilons,
                                             std::vector<std::string> names, int threads) {
  const auto [rows, cols] = shape;
  const bool one_epsilon = py::isinstance<py::float_>(epsilons);
  auto held = std::make_unique<HeldTable>(
      HeldTable{py::make_tuple(dense, sparse), one_epsilon ? Matrix(0, 1) : to_matrix(epsilons),
                std::move(names)});
  SparseRows entries = sparse_rows(sparse);
  if (!interactions.empty()) {
    held->interactions = expand(rows, interactions, threads);
    entries = held->interactions.rows();
  }
  std::vector<DenseRun> runs = runs_of(dense.cast<std::vector<std::pair<Index, py::array>>>());
  if (runs.size() == 1 && runs[0].values.cols == cols) {
    held->values = runs[0].values;
  } else {
    held->table = std::make_unique<Table>(rows, cols, std::move(runs), entries);
    held->values = held->table->view();
  }
  if (!one_epsilon) {
    held->values.column_epsilons = held->epsilons.data();
  } else if (const auto epsilon = epsilons.cast<double>(); epsilon > kEpsilon) {
    // An array has this type already. A table's only tells how its doubles were once rounded.
    held->values.scalar = epsilon == kFloatEpsilon ? Scalar::float32 : Scalar::float16;
  }
  if (!held->names.empty()) held->values.names = held->names.data();
  return held;
}

inline void define_tables(py::module_& module) {
  py::class_<HeldTable>(module, "Table", py::module_local())
      .def(py::init(&make_table))
      .def("__len__", [](const HeldTable& held) { return held.values.rows; })
      .def_property_readonly("ndim", [](const HeldTable& held) { return held.vector ? 1 : 2; })
      .def_property_readonly("shape", [](const HeldTable& held) -> py::tuple {
        if (held.vector) return py::make_tuple(held.values.rows);
        return py::make_tuple(held.values.rows, held.values.cols);
      });
  module.def("is_canonical", [](const Packed<std::int64_t>& starts,
                                const Packed<std::int32_t>& columns, Index cols) {
    return starts.size() > 0 &&
           is_canonical({starts.data(), columns.data()}, starts.size() - 1, cols, columns.size());
  });
  module.def("with_nan", [](const std::vector<py::handle>& arrays, int threads) {
    std::vector<ArrayView> views(arrays.size());
    std::ranges::transform(arrays, views.begin(), view);
    return released(threads, [&] { return with_nan(views); });
  });
  // The coefficients have the axes power, piece and function. The result has a row for each
  // function.
  module.def("splines", [](py::handle x, const Doubles& breaks, const Doubles& coefficients) {
    const ArrayView values = view(x);
    if (coefficients.ndim() != 3 || coefficients.shape(0) == 0 || breaks.size() < 2 ||
        coefficients.shape(1) != breaks.size() - 1)
      throw InvalidInput("this stored model is damaged: a spline does not fit its knots");
    const Index width = coefficients.shape(2);
    const Splines splines{by_columns(breaks),
                          Eigen::Map<const Matrix>(coefficients.data(), width,
                                                   coefficients.shape(0) * coefficients.shape(1))};
    Doubles out({width, values.rows});
    Eigen::Map<Matrix> columns(out.mutable_data(), values.rows, width);
    released(1, [&] { evaluate(splines, values, columns); });
    return out;
  });
  module.def("dense_rows", [](py::handle x, const std::optional<Indices>& rows) {
    const ArrayView values = view(x);
    return to_rows(values.gather(rows ? *rows : first_indices(values.rows)).transpose(), false);
  });
}

}  // namespace lmfast::bindings
