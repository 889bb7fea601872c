#include "lmfast/data/design.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;
using simd::unroll;

// Rows are taken in groups, which share each load of the shifts and coefficients.
constexpr int kGroup = 8;

template <class T, int Rows>
void dot_rows(const Standardized& x, Index first, const double* coef, double* out) {
  const ArrayView view = x.values;
  const double* shift = x.coordinates.shift.data();
  const double* scale = x.coordinates.scale.data();
  Packet sums[Rows] = {};
  const auto add_columns = [&](Index j, Packet factors) {
    const std::byte* source = view.data + (first * view.row_stride) + (j * sizeof(T));
    const Packet origin = simd::load(shift + j);
    unroll<Rows>([&](int i) {
      const Packet centred = simd::load_as_double<T>(source + (i * view.row_stride)) - origin;
      sums[i] = simd::multiply_add(centred, factors, sums[i]);
    });
  };
  const Index last = view.cols - kLanes;
  for (Index j = 0; j < last; j += kLanes) add_columns(j, simd::load(coef + j) * simd::load(scale + j));
  add_columns(last, simd::load(coef + last) * simd::load(scale + last) * simd::fresh_lanes(view.cols));
  unroll<Rows>([&](int i) { out[i] = simd::sum(sums[i]); });
}

template <class T, int Rows>
void add_scaled_rows(const Standardized& x, Index first, const double* values, double* out) {
  const ArrayView view = x.values;
  const double* shift = x.coordinates.shift.data();
  const double* scale = x.coordinates.scale.data();
  Packet factors[Rows];
  unroll<Rows>([&](int i) { factors[i] = simd::broadcast(values[i]); });
  const auto updated = [&](Index j) {
    const std::byte* source = view.data + (first * view.row_stride) + (j * sizeof(T));
    const Packet origin = simd::load(shift + j);
    Packet sum{};
    unroll<Rows>([&](int i) {
      const Packet centred = simd::load_as_double<T>(source + (i * view.row_stride)) - origin;
      sum = simd::multiply_add(centred, factors[i], sum);
    });
    return simd::multiply_add(sum, simd::load(scale + j), simd::load(out + j));
  };
  const Index last = view.cols - kLanes;
  const Packet tail = updated(last);  // read before the packet that it overlaps is written
  for (Index j = 0; j < last; j += kLanes) simd::store(out + j, updated(j));
  simd::store(out + last, tail);
}

// Calls body<T, Rows>(offset) on groups of rows that cover the range.
template <class Body>
void for_each_group(const ArrayView& x, RowRange range, Lookahead& ahead, const Body& body) {
  const auto run = [&]<class T>(T) {
    Index i = 0;
    for (; i + kGroup <= range.count; i += kGroup) {
      body.template operator()<T, kGroup>(i);
      ahead.advance(kGroup * x.cols);
    }
    for (; i < range.count; ++i) body.template operator()<T, 1>(i);
  };
  x.scalar == Scalar::float64 ? run(double{}) : run(float{});
}

}  // namespace

DenseDesign::DenseDesign(bool intercept, const Standardized& x, const Standardized* targets)
    : Design(x.values.rows,
             Index{intercept} + x.values.cols + (targets != nullptr ? targets->values.cols : 0)),
      first_x_(Index{intercept}),
      x_(x),
      targets_(targets) {}

void DenseDesign::pack(RowRange range, MatrixRef out) const {
  const Index stride = out.outerStride();
  if (first_x_ > 0) std::fill_n(out.data(), range.count, 1.0);
  x_.pack(range, out.data() + (first_x_ * stride), stride);
  if (targets_ != nullptr) {
    targets_->pack(range, out.data() + ((first_x_ + x_.values.cols) * stride), stride);
  }
}

Lookahead DenseDesign::lookahead(RowRange range) const {
  const ArrayView& x = x_.values;
  const Index item = x.item_bytes();
  const std::byte* start = x.address(range.first, 0);
  if (x.row_stride == item) return {start, range.count * item, x.cols, x.col_stride};
  if (x.col_stride != item) return {};
  if (x.row_stride == x.cols * item) return {start, range.count * x.row_stride, 1, 0};
  return {start, x.cols * item, range.count, x.row_stride};
}

const DenseDesign* DenseDesign::as_contiguous_rows() const {
  const ArrayView& x = x_.values;
  const bool floating = x.scalar == Scalar::float64 || x.scalar == Scalar::float32;
  const bool suits = floating && x.col_stride == x.item_bytes() && x.cols >= 4 * kLanes;
  return suits && targets_ == nullptr ? this : nullptr;
}

void DenseDesign::multiply_in_place(RowRange range, const double* coef, double* out,
                                    Lookahead& ahead) const {
  for_each_group(x_.values, range, ahead, [&]<class T, int Rows>(Index i) {
    dot_rows<T, Rows>(x_, range.first + i, coef + first_x_, out + i);
  });
  if (first_x_ > 0) Eigen::Map<Vector>(out, range.count).array() += coef[0];
}

void DenseDesign::add_cross_in_place(RowRange range, const double* values, double* out,
                                     Lookahead& ahead) const {
  for_each_group(x_.values, range, ahead, [&]<class T, int Rows>(Index i) {
    add_scaled_rows<T, Rows>(x_, range.first + i, values + i, out + first_x_);
  });
  if (first_x_ > 0) out[0] += Eigen::Map<const Vector>(values, range.count).sum();
}

}  // namespace lmfast
