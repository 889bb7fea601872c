#include "lmfast/data/array_view.hpp"

#include <sstream>

#include "lmfast/base/simd.hpp"

namespace lmfast {
namespace {

using simd::kLanes;

struct PackTarget {
  const double* shift;
  const double* scale;
  double* out;
  Index stride;
};

// Any layout: the rows from `skip` on.
template <class T>
void pack_singly(ArrayView x, RowRange range, Index skip, PackTarget to) {
  for (Index j = 0; j < x.cols; ++j) {
    const double shift = to.shift[j];
    const double scale = to.scale[j];
    for (Index i = skip; i < range.count; ++i) {
      to.out[i + (j * to.stride)] = (x.get<T>(range.first + i, j) - shift) * scale;
    }
  }
}

// Contiguous columns. Returns the number of rows done.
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

// Contiguous rows, transposed in registers. Returns the number of rows done.
template <class T>
Index pack_rows(ArrayView x, RowRange range, PackTarget to) {
  constexpr Index kStrip = 8;  // rows at a time: a whole cache line of each target column
  const Index rows = range.count / kStrip * kStrip;
  for (Index strip = 0; strip < rows; strip += kStrip) {
    for (Index next = 0; next < x.cols; next += kLanes) {
      const Index j = std::min(next, x.cols - kLanes);  // the last square overlaps its neighbour
      const simd::Packet shift = simd::load(to.shift + j);
      const simd::Packet scale = simd::load(to.scale + j);
      const std::byte* source = x.data + ((range.first + strip) * x.row_stride) + (j * sizeof(T));
      double* target = to.out + strip + (j * to.stride);
      simd::unroll<kStrip / kLanes>([&](int part) {
        simd::Square square;
        simd::unroll<kLanes>([&](int k) {
          const std::byte* row = source + (((part * kLanes) + k) * x.row_stride);
          square.packet[k] = (simd::load_as_double<T>(row) - shift) * scale;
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

void ArrayView::pack(RowRange range, const double* shift, const double* scale, double* out,
                     Index out_stride) const {
  const PackTarget to{shift, scale, out, out_stride};
  with_type([&]<class T>(T) {
    Index done = 0;
    if (row_stride == sizeof(T)) {
      done = pack_columns<T>(*this, range, to);
    } else if (col_stride == sizeof(T) && cols >= kLanes) {
      done = pack_rows<T>(*this, range, to);
    }
    if (done < range.count) pack_singly<T>(*this, range, done, to);
  });
}

Matrix ArrayView::gather(const Indices& picked_rows) const {
  Matrix values(count_of(picked_rows), cols);
  for (Index j = 0; j < cols; ++j) {
    for (Index i = 0; i < values.rows(); ++i) values(i, j) = (*this)(picked_rows[i], j);
  }
  return values;
}

std::string describe_value(const ArrayView& values, std::string_view name, Index i, Index j) {
  std::ostringstream text;
  text << name << " has ";
  if (std::isnan(values(i, j))) {
    text << "NaN";
  } else {
    text << values(i, j);
  }
  text << " at row " << i;
  if (values.cols > 1 || name == "X" || name == "Z") text << ", column " << j;
  return text.str();
}

void require_finite(const ArrayView& values, std::string_view name) {
  for (Index i = 0; i < values.rows; ++i) {
    for (Index j = 0; j < values.cols; ++j) {
      if (std::isfinite(values(i, j))) continue;
      throw InvalidInput(describe_value(values, name, i, j) + "; every value must be finite");
    }
  }
}

void require_rows(const ArrayView& values, std::string_view name, Index rows) {
  if (!values.given() || values.rows == rows) return;
  throw InvalidInput(std::string(name) + " has " + std::to_string(values.rows) +
                     " rows, but there are " + std::to_string(rows) + " rows of data");
}

}  // namespace lmfast
