// A read-only view of the caller's numbers, with any stride and any alignment.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "lmfast/base/types.hpp"

namespace lmfast {

enum class Scalar : std::uint8_t { float64, float32, float16, int64, uint8 };

class Source;
class Table;
struct Remote;

struct ArrayView {
  const std::byte* data = nullptr;
  Scalar scalar = Scalar::float64;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;  // in bytes
  Index col_stride = 0;
  // For a table whose columns had different types, the precision that each was stored with.
  const double* column_epsilons = nullptr;

  const std::string* names = nullptr;  // of the columns, for messages
  const Table* table = nullptr;        // if set, it holds the values, and `data` is null
  const Remote* remote = nullptr;      // if set, the rows are in chunks: see remote/source.hpp
  bool epsilons_are_judged = false;    // from the values, so no fit need do that again
  Index first_col = 0;                 // the view's first column within the remote array

  // Views an Eigen matrix or vector of doubles, which must outlive the view.
  template <class Values>
  static ArrayView of(const Values& values) {
    constexpr Index kBytes = sizeof(double);
    static_assert(std::is_same_v<typename Values::Scalar, double>);
    return {.data = reinterpret_cast<const std::byte*>(values.data()),
            .rows = values.rows(),
            .cols = values.cols(),
            .row_stride = values.rowStride() * kBytes,
            .col_stride = values.colStride() * kBytes};
  }

  // Optional arguments are left out by passing an empty view.
  [[nodiscard]] bool given() const { return cols > 0; }

  // Returns the source that holds the rows, or null if they are in memory.
  [[nodiscard]] Source* source() const;

  [[nodiscard]] const std::byte* address(Index i, Index j) const {
    return data + (i * row_stride) + (j * col_stride);
  }

  template <class Visit>
  [[nodiscard]] auto with_type(const Visit& visit) const {
    if (scalar == Scalar::float64) return visit(double{});
    if (scalar == Scalar::float32) return visit(float{});
    if (scalar == Scalar::float16) return visit(Eigen::half{});
    if (scalar == Scalar::int64) return visit(std::int64_t{});
    return visit(std::uint8_t{});
  }

  template <class T>
  [[nodiscard]] double get(Index i, Index j) const {
    T value;
    std::memcpy(static_cast<void*>(&value), address(i, j), sizeof value);
    return static_cast<double>(value);
  }

  double operator()(Index i, Index j = 0) const {
    if (table != nullptr) return table_value(i, j);
    return with_type([&]<class T>(T) { return get<T>(i, j); });
  }

  [[nodiscard]] Index item_bytes() const {
    return with_type([]<class T>(T) { return Index{sizeof(T)}; });
  }

  [[nodiscard]] Vector epsilons() const {
    if (column_epsilons != nullptr) return Eigen::Map<const Vector>(column_epsilons, cols);
    if (scalar == Scalar::float16) return Vector::Constant(cols, kHalfEpsilon);
    return Vector::Constant(cols, scalar == Scalar::float32 ? kFloatEpsilon : kEpsilon);
  }

  [[nodiscard]] ArrayView transposed() const;

  // Returns an empty view if the column is sparse.
  [[nodiscard]] ArrayView column(Index j) const;

  // Views some neighbouring columns of a strided array, or of a source's.
  [[nodiscard]] ArrayView middle_columns(Index first, Index count) const {
    if (remote != nullptr)
      return {.rows = rows, .cols = count, .remote = remote, .first_col = first_col + first};
    return {address(0, first), scalar, rows, count, row_stride, col_stride};
  }

  [[nodiscard]] ArrayView no_columns() const { return {.rows = rows, .remote = remote}; }

  // Writes (x − shiftⱼ)·scaleⱼ for the given rows into the top of `out`.
  void pack(RowRange range, const double* shift, const double* scale, double* out,
            Index out_stride) const;

  // Packs likewise the rows listed in `picked`.
  void pack(std::span<const Index> picked, const double* shift, const double* scale, double* out,
            Index out_stride) const;

  // Writes x·scale for the given rows of a one-column view.
  void read(RowRange range, double* out, double scale = 1) const {
    const double shift = 0;
    pack(range, &shift, &scale, out, 0);
  }

  [[nodiscard]] Matrix gather(const Indices& picked_rows) const;

  [[nodiscard]] double table_value(Index i, Index j) const;
};

// Throws "name has −3 at row 7; reason", with the column if there are several.
[[noreturn]] void refuse_value(const ArrayView& values, std::string_view name, Index i, Index j,
                               std::string_view reason);

// Throws InvalidInput unless an optional argument has one row for each row of X.
void require_rows(const ArrayView& values, std::string_view name, Index rows);

}  // namespace lmfast
