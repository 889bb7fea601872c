#include "lmfast/array/array_view.hpp"

#include <sstream>

#include "lmfast/array/table.hpp"

namespace lmfast {
namespace {

using simd::kLanes;

struct PackTarget {
  const double* shift;
  const double* scale;
  double* out;
  Index stride;
};

// Packs any layout, value by value. Row row(i) of x goes to row i, for skip ≤ i < count.
template <class T, class Row>
void pack_singly(ArrayView x, Row row, Index skip, Index count, PackTarget to) {
  for (Index j = 0; j < x.cols; ++j) {
    const double shift = to.shift[j];
    const double scale = to.scale[j];
    double* target = to.out + (j * to.stride);
    Index i = skip;
    for (simd::Packet values{}; i + kLanes <= count; i += kLanes) {
      simd::unroll<kLanes>([&](int k) { values[k] = x.get<T>(row(i + k), j); });
      simd::store(target + i, (values - shift) * scale);
    }
    for (; i < count; ++i) target[i] = (x.get<T>(row(i), j) - shift) * scale;
  }
}

// Packs contiguous columns. Returns the number of rows done.
template <class T>
Index pack_columns(ArrayView x, RowRange range, PackTarget to) {
  const Index rows = range.count / kLanes * kLanes;
  for (Index j = 0; j < x.cols; ++j) {
    const std::byte* source = x.address(range.first, j);
    double* target = to.out + (j * to.stride);
    const double shift = to.shift[j];
    const double scale = to.scale[j];
#pragma GCC unroll 4
    for (Index i = 0; i < rows; i += kLanes) {
      simd::store(target + i, (simd::load_as_double<T>(source + (i * sizeof(T))) - shift) * scale);
    }
  }
  return rows;
}

// Packs contiguous rows, by transposing them in registers. Returns the number of rows done.
template <class T, class Row>
Index pack_rows(ArrayView x, Row row, Index count, PackTarget to) {
  if (x.col_stride != sizeof(T) || x.cols < kLanes) return 0;
  constexpr Index kStrip = 8;  // rows at a time: a whole cache line of each target column
  const Index rows = count / kStrip * kStrip;
  for (Index strip = 0; strip < rows; strip += kStrip) {
    std::array<const std::byte*, kStrip> sources{};
    std::array<const std::byte*, kStrip> later{};
    simd::unroll<kStrip>([&](int k) {
      sources[k] = x.address(row(strip + k), 0);
      later[k] = x.address(row(std::min(strip + kStrip + k, count - 1)), 0);
    });
    for (Index next = 0; next < x.cols; next += kLanes) {
      const Index j = std::min(next, x.cols - kLanes);  // the last square overlaps its neighbour
      const simd::Packet shift = simd::load(to.shift + j);
      const simd::Packet scale = simd::load(to.scale + j);
      double* target = to.out + strip + (j * to.stride);
      simd::unroll<kStrip / kLanes>([&](int part) {
        simd::Square square;
        simd::unroll<kLanes>([&](int k) {
          const std::byte* source = sources[(part * kLanes) + k] + (j * sizeof(T));
          __builtin_prefetch(later[(part * kLanes) + k] + (j * sizeof(T)));
          square.packet[k] = (simd::load_as_double<T>(source) - shift) * scale;
        });
        simd::transpose(square);
        simd::unroll<kLanes>([&](int k) {
          simd::store(target + (part * kLanes) + (k * to.stride), square.packet[k]);
        });
      });
    }
  }
  return rows;
}

}  // namespace

double ArrayView::table_value(Index i, Index j) const { return table->value(i, j); }

ArrayView ArrayView::transposed() const {
  if (table != nullptr) return table->transposed().view();
  return {data, scalar, cols, rows, col_stride, row_stride};
}

ArrayView ArrayView::column(Index j) const {
  if (table != nullptr) return table->column(j);
  return middle_columns(j, 1);
}

void ArrayView::pack(RowRange range, const double* shift, const double* scale, double* out,
                     Index out_stride) const {
  if (table != nullptr) return table->pack(range, shift, scale, out, out_stride);
  const PackTarget to{shift, scale, out, out_stride};
  const auto row = [first = range.first](Index i) { return first + i; };
  with_type([&]<class T>(T) {
    const Index done = row_stride == sizeof(T) ? pack_columns<T>(*this, range, to)
                                               : pack_rows<T>(*this, row, range.count, to);
    if (done < range.count) pack_singly<T>(*this, row, done, range.count, to);
  });
}

void ArrayView::pack(std::span<const Index> picked, const double* shift, const double* scale,
                     double* out, Index out_stride) const {
  if (table != nullptr) return table->pack(picked, shift, scale, out, out_stride);
  const PackTarget to{shift, scale, out, out_stride};
  const auto row = [picked](Index i) { return picked[i]; };
  with_type([&]<class T>(T) {
    pack_singly<T>(*this, row, pack_rows<T>(*this, row, count_of(picked), to), count_of(picked),
                   to);
  });
}

Matrix ArrayView::gather(const Indices& picked_rows) const {
  Matrix values(count_of(picked_rows), cols);
  for (Index j = 0; j < cols; ++j) {
    for (Index i = 0; i < values.rows(); ++i) values(i, j) = (*this)(picked_rows[i], j);
  }
  return values;
}

void refuse_value(const ArrayView& values, std::string_view name, Index i, Index j,
                  std::string_view reason) {
  std::ostringstream before;
  before << name << " has ";
  if (std::isnan(values(i, j))) {
    before << "NaN";
  } else {
    before << values(i, j);
  }
  before << " at row ";
  std::ostringstream after;
  if (values.names != nullptr) {
    after << ", column " << values.names[j];
  } else if (values.cols > 1 || name == "X" || name == "Z") {
    after << ", column " << j;
  }
  after << "; " << reason;
  throw InvalidRow(before.str(), i, after.str());
}

void require_rows(const ArrayView& values, std::string_view name, Index rows) {
  if (!values.given() || values.rows == rows) return;
  throw InvalidInput(std::string(name) + " has " + std::to_string(values.rows) +
                     " rows, but there are " + std::to_string(rows) + " rows of data");
}

}  // namespace lmfast
