// Builds tables from the columns of a frame or the arrays of a sparse matrix.
#pragma once

#include "convert.hpp"

namespace lmfast::bindings {

// Columns cut from one array are joined again, since an array has the faster routes.
inline std::vector<DenseRun> runs_of(const std::vector<std::pair<Index, py::array>>& columns) {
  std::vector<DenseRun> runs;
  py::object last_base = py::none();
  for (const auto& [place, array] : columns) {
    const ArrayView next = view(array);
    const bool related = array.base() && last_base.is(array.base()) && !last_base.is_none();
    last_base = array.base() ? array.base() : py::none();
    if (related && place == runs.back().first + runs.back().values.cols) {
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

// `sparse` is (int64 starts, int32 columns, float64 values), contiguous and checked; or None.
inline std::unique_ptr<HeldTable> make_table(
    std::pair<Index, Index> shape, const py::list& dense, const py::object& sparse,
    const std::vector<std::pair<py::array, Indices>>& coded, py::handle epsilons,
    std::vector<std::string> names) {
  const auto [rows, cols] = shape;
  auto held = std::make_unique<HeldTable>(
      HeldTable{py::make_tuple(dense, sparse), to_matrix(epsilons), std::move(names)});
  SparseRows entries;
  if (!sparse.is_none()) {
    const auto [starts, columns, values] = sparse.cast<std::array<py::array, 3>>();
    entries = {static_cast<const std::int64_t*>(starts.data()),
               static_cast<const std::int32_t*>(columns.data()),
               static_cast<const double*>(values.data())};
  } else if (!coded.empty()) {
    std::vector<CodedColumn> columns;
    columns.reserve(coded.size());
    for (const auto& [codes, places] : coded) columns.push_back({view(codes), places});
    held->indicators = indicators_of(rows, columns);
    entries = held->indicators.rows();
  }
  held->table = std::make_unique<Table>(
      rows, cols, runs_of(dense.cast<std::vector<std::pair<Index, py::array>>>()), entries);
  const std::vector<DenseRun>& runs = held->table->runs();
  held->values =
      runs.size() == 1 && runs[0].values.cols == cols ? runs[0].values : held->table->view();
  held->values.column_epsilons = held->epsilons.data();
  if (!held->names.empty()) held->values.names = held->names.data();
  return held;
}

inline void define_tables(py::module_& module) {
  py::class_<HeldTable>(module, "Table", py::module_local())
      .def(py::init(&make_table))
      .def("__len__", [](const HeldTable& held) { return held.values.rows; })
      .def_property_readonly("ndim", [](const HeldTable&) { return 2; })
      .def_property_readonly("shape", [](const HeldTable& held) {
        return std::pair(held.values.rows, held.values.cols);
      });
  module.def("dense_rows", [](py::handle x, const std::optional<Indices>& rows) {
    const ArrayView values = view(x);
    return to_rows(values.gather(rows ? *rows : first_indices(values.rows)).transpose(), false);
  });
}

}  // namespace lmfast::bindings
