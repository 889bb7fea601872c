// Conversions between NumPy arrays and the core's types.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "gil.hpp"
#include "lmfast/array/interactions.hpp"
#include "lmfast/base/system.hpp"
#include "lmfast/data/design.hpp"
#include "lmfast/remote/source.hpp"

namespace lmfast::bindings {

namespace py = pybind11;

// A frame, a sparse matrix or the rows of a source. It keeps the arrays that it views alive.
struct HeldTable {
  py::object arrays;
  Vector epsilons;
  std::vector<std::string> names;
  InteractionRows interactions;
  std::unique_ptr<Table> table;
  ArrayView values;
  std::shared_ptr<Source> source;
  bool vector = false;  // Python sees one dimension
};

// Views a table, or a one- or two-dimensional array of a type that the core reads. None gives an
// empty view.
inline ArrayView view(py::handle object) {
  if (object.is_none()) return {};
  if (!py::isinstance<py::array>(object)) return object.cast<const HeldTable&>().values;
  const auto array = py::reinterpret_borrow<py::array>(object);
  const bool matrix = array.ndim() == 2;
  ArrayView result{.data = static_cast<const std::byte*>(array.data()),
                   .rows = array.shape(0),
                   .cols = matrix ? array.shape(1) : 1,
                   .row_stride = array.strides(0),
                   .col_stride = matrix ? array.strides(1) : array.itemsize()};
  const char kind = array.dtype().kind();
  const auto bytes = array.itemsize();
  if (kind == 'f' && bytes == 4) {
    result.scalar = Scalar::float32;
  } else if (kind == 'f' && bytes == 2) {
    result.scalar = Scalar::float16;
  } else if (kind == 'i' && bytes == 8) {
    result.scalar = Scalar::int64;
  } else if ((kind == 'b' || kind == 'u') && bytes == 1) {
    result.scalar = Scalar::uint8;
  } else if (kind != 'f' || bytes != 8) {
    throw py::type_error("unsupported dtype");
  }
  return result;
}

inline Matrix to_matrix(py::handle object) {
  const ArrayView values = view(object);
  if (values.rows * values.cols < 1024)
    return Matrix::NullaryExpr(values.rows, values.cols, values);
  Matrix copy = allocate_matrix(values.rows, values.cols);
  InputDesign(false, values).pack({0, values.rows}, copy);
  return copy;
}

// An array that is copied if it is not contiguous or aligned, as one from a pickle may not be.
template <class T>
using Packed =
    py::array_t<T, int{py::array::c_style} | int{py::detail::npy_api::NPY_ARRAY_ALIGNED_}>;
using Doubles = Packed<double>;

template <class T>
std::span<const T> values_of(const Packed<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// Views a row-major array as its column-major transpose, or a vector as one column.
inline Eigen::Map<const Matrix> by_columns(const Doubles& array) {
  if (array.ndim() == 1) return {array.data(), array.shape(0), 1};
  return {array.data(), array.shape(1), array.shape(0)};
}

// pybind11's constructors would allocate a shape and strides each time, which a small fit notices.
template <std::size_t Dimensions>
py::array_t<double> copy_to_array(const double* values, std::array<Py_intptr_t, Dimensions> shape) {
  const auto& numpy = py::detail::npy_api::get();
  auto array = py::reinterpret_steal<py::array_t<double>>(
      numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, py::dtype::of<double>().release().ptr(),
                                  Dimensions, shape.data(), nullptr, nullptr, 0, nullptr));
  if (!array) throw py::error_already_set();
  std::copy_n(values, array.size(), array.mutable_data());
  return array;
}

inline py::array_t<double> to_array(const double* values, Index count) {
  return copy_to_array<1>(values, {count});
}

// Each column of `values` becomes a row; with `squeeze`, a single column becomes a vector.
inline py::array_t<double> to_rows(const Matrix& values, bool squeeze) {
  if (squeeze) return to_array(values.data(), values.size());
  return copy_to_array<2>(values.data(), {values.cols(), values.rows()});
}

inline py::array frozen(py::array array) {
  py::detail::array_proxy(array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return array;
}

inline py::tuple to_tuple(const Indices& indices) {
  return indices.empty() ? py::tuple() : py::tuple(py::cast(indices));
}

template <class Enum, class Names>
Enum parse(const Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InvalidInput("unknown option " + std::string(name));
  return static_cast<Enum>(found - names.begin());
}

template <std::size_t Size>
struct Literal {
  constexpr Literal(const char (&source)[Size]) { std::copy_n(source, Size, text); }
  char text[Size]{};
};

// A dictionary key that is made once. Making them afresh would be a tenth of a small fit.
template <Literal Name>
py::handle operator""_key() {
  static const py::handle kKey = PyUnicode_InternFromString(Name.text);
  return kKey;
}

}  // namespace lmfast::bindings
