#include "lmfast/data/in_place.hpp"

#include <utility>

namespace lmfast::in_place {
namespace {

using simd::kLanes;
using simd::Packet;
using simd::unroll;

constexpr int kStreams = 8;

// Contiguous lines (rows or columns) of X that are read side by side.
template <class T, int Count>
struct Streams {
  const std::byte* start;
  Index gap;         // bytes from one line to the next
  Index next_block;  // bytes from a value to its counterpart in the next block
  Index first;       // the index of the first line
  Index step;        // lines from one to the next

  [[nodiscard]] Index line(int k) const { return first + (k * step); }

  // One product fetches for the even lines, and the other for the odd ones.
  template <int Parity>
  [[nodiscard]] Packet load(int k, Index position) const {
    const std::byte* address = start + (k * gap) + (position * Index{sizeof(T)});
    if (k % 2 == Parity) __builtin_prefetch(address + next_block);
    return simd::load_as_double<T>(address);
  }
};

// Calls body(streams) on groups that cover `lines` lines, each group spread evenly over them.
template <class Body>
void for_each_group(const ArrayView& x, RowRange rows, Index lines, Index line_stride,
                    const Body& body) {
  const auto run = [&]<class T>(T) {
    const std::byte* start = x.address(rows.first, 0);
    const Index next_block = rows.count * x.row_stride;
    const Index step = lines / kStreams;
    const auto group = [&]<int Count>(Index first, Index spacing) {
      body(Streams<T, Count>{start + (first * line_stride), spacing * line_stride, next_block,
                             first, spacing});
    };
    for (Index k = 0; k < step; ++k) group.template operator()<kStreams>(k, step);
    Index k = step * kStreams;
    if (lines - k >= kStreams / 2)
      group.template operator()<kStreams / 2>(std::exchange(k, k + (kStreams / 2)), 1);
    for (; k < lines; ++k) group.template operator()<1>(k, 1);
  };
  x.scalar == Scalar::float64 ? run(double{}) : run(float{});
}

// Lines are covered by packets, the last of which may overlap the one before it.

// For each line, Σ (x − shift(k, position))·factor(position).
template <int Parity, class T, int Count, class Shift, class Factor>
std::array<double, Count> dot_lines(Streams<T, Count> lines, Index length, const Shift& shift,
                                    const Factor& factor) {
  Packet sums[Count] = {};
  const auto add = [&](Index position, Packet factors) {
    unroll<Count>([&](int k) {
      sums[k] = simd::multiply_add(lines.template load<Parity>(k, position) - shift(k, position),
                                   factors, sums[k]);
    });
  };
  const Index last = length - kLanes;
  for (Index position = 0; position < last; position += kLanes) add(position, factor(position));
  add(last, factor(last) * simd::fresh_lanes(length));
  std::array<double, Count> dots{};
  unroll<Count>([&](int k) { dots[k] = simd::sum(sums[k]); });
  return dots;
}

// out += scale(position)·Σₖ factor(k)·(line k − shift(k, position)).
template <int Parity, class T, int Count, class Shift, class Factor, class Scale>
void add_lines(Streams<T, Count> lines, Index length, const Shift& shift, const Factor& factor,
               const Scale& scale, double* __restrict out) {
  Packet factors[Count];
  unroll<Count>([&](int k) { factors[k] = simd::broadcast(factor(k)); });
  const auto updated = [&](Index position) {
    Packet sum{};
    unroll<Count>([&](int k) {
      sum = simd::multiply_add(lines.template load<Parity>(k, position) - shift(k, position),
                               factors[k], sum);
    });
    return simd::multiply_add(sum, scale(position), simd::load(out + position));
  };
  const Index last = length - kLanes;
  const Packet tail = updated(last);
  for (Index position = 0; position < last; position += kLanes)
    simd::store(out + position, updated(position));
  simd::store(out + last, tail);
}

bool by_rows(const ArrayView& x) { return x.col_stride == x.item_bytes() && x.cols >= 3 * kLanes; }

// Lines too short for a packet: visit(i, j, z).
template <class Visit>
void for_each_value(const Standardized& z, RowRange rows, const Visit& visit) {
  for (Index j = 0; j < z.values.cols; ++j) {
    for (Index i = 0; i < rows.count; ++i) {
      visit(i, j, (z.values(rows.first + i, j) - z.coordinates.shift[j]) * z.coordinates.scale[j]);
    }
  }
}

}  // namespace

bool suits(const ArrayView& x) {
  const bool floating = x.scalar == Scalar::float64 || x.scalar == Scalar::float32;
  return x.table == nullptr && floating && (by_rows(x) || x.row_stride == x.item_bytes());
}

void add_product(const Standardized& z, RowRange rows, const double* coef, double* out) {
  const ArrayView& x = z.values;
  const double* shift = z.coordinates.shift.data();
  const double* scale = z.coordinates.scale.data();
  if (by_rows(x)) {
    for_each_group(x, rows, rows.count, x.row_stride, [=, cols = x.cols](auto lines) {
      const auto dots = dot_lines<0>(
          lines, cols, [=](int, Index j) { return simd::load(shift + j); },
          [=](Index j) { return simd::load(coef + j) * simd::load(scale + j); });
      for (int k = 0; k < std::ssize(dots); ++k) out[lines.line(k)] += dots[k];
    });
  } else if (rows.count >= kLanes) {
    for_each_group(x, rows, x.cols, x.col_stride, [=](auto lines) {
      add_lines<0>(
          lines, rows.count, [=](int k, Index) { return shift[lines.line(k)]; },
          [=](int k) { return coef[lines.line(k)] * scale[lines.line(k)]; },
          [](Index) { return simd::broadcast(1.0); }, out);
    });
  } else {
    for_each_value(z, rows, [=](Index i, Index j, double value) { out[i] += value * coef[j]; });
  }
}

void add_cross(const Standardized& z, RowRange rows, const double* values, double* out) {
  const ArrayView& x = z.values;
  const double* shift = z.coordinates.shift.data();
  const double* scale = z.coordinates.scale.data();
  if (by_rows(x)) {
    for_each_group(x, rows, rows.count, x.row_stride, [=, cols = x.cols](auto lines) {
      add_lines<1>(
          lines, cols, [=](int, Index j) { return simd::load(shift + j); },
          [=](int k) { return values[lines.line(k)]; },
          [=](Index j) { return simd::load(scale + j); }, out);
    });
  } else if (rows.count >= kLanes) {
    for_each_group(x, rows, x.cols, x.col_stride, [=](auto lines) {
      const auto dots = dot_lines<1>(
          lines, rows.count, [=](int k, Index) { return shift[lines.line(k)]; },
          [=](Index i) { return simd::load(values + i); });
      for (int k = 0; k < std::ssize(dots); ++k)
        out[lines.line(k)] += dots[k] * scale[lines.line(k)];
    });
  } else {
    for_each_value(z, rows, [=](Index i, Index j, double value) { out[j] += value * values[i]; });
  }
}

}  // namespace lmfast::in_place
