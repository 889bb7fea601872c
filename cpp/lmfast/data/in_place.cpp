#include "lmfast/data/in_place.hpp"

#include <tuple>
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
  std::array<const std::byte*, Count> starts;
  std::array<Index, Count> lines;
  Index next_block;  // bytes from a value to its counterpart in the next block

  [[nodiscard]] Index line(int k) const { return lines[k]; }

  // One product fetches for the even lines, and the other for the odd ones.
  template <int Parity>
  [[nodiscard]] Packet load(int k, Index position) const {
    const std::byte* address = starts[k] + (position * Index{sizeof(T)});
    if (k % 2 == Parity) __builtin_prefetch(address + next_block);
    return simd::load_as_double<T>(address);
  }
};

// Calls body(streams) on groups that cover `lines` lines, each group spread evenly over them.
// place(k) gives the start and the index of the k-th.
template <class T, class Place, class Body>
void for_each_group(Index lines, Index next_block, const Place& place, const Body& body) {
  const Index step = lines / kStreams;
  const auto group = [&]<int Count>(Index first, Index spacing) {
    Streams<T, Count> streams{.next_block = next_block};
    unroll<Count>([&](int k) {
      std::tie(streams.starts[k], streams.lines[k]) = place(first + (k * spacing));
    });
    body(streams);
  };
  for (Index k = 0; k < step; ++k) group.template operator()<kStreams>(k, step);
  Index k = step * kStreams;
  if (lines - k >= kStreams / 2)
    group.template operator()<kStreams / 2>(std::exchange(k, k + (kStreams / 2)), 1);
  for (; k < lines; ++k) group.template operator()<1>(k, 1);
}

template <class Body>
void for_each_row_group(const ArrayView& x, RowRange rows, const Body& body) {
  const auto place = [&](Index i) { return std::pair(x.address(rows.first + i, 0), i); };
  const auto run = [&]<class T>(T) {
    for_each_group<T>(rows.count, rows.count * x.row_stride, place, body);
  };
  x.scalar == Scalar::float64 ? run(double{}) : run(float{});
}

template <class Body>
void for_each_column_group(const ArrayView& x, RowRange rows, const Body& body) {
  const auto run = [&](const ArrayView& kind, Index count, const Indices* columns) {
    const auto place = [&](Index k) {
      const Index j = columns != nullptr ? (*columns)[k] : k;
      const std::byte* start =
          columns != nullptr ? x.table->contiguous()[j].start : x.address(0, j);
      return std::pair(start + (rows.first * kind.item_bytes()), j);
    };
    kind.with_type(
        [&]<class T>(T) { for_each_group<T>(count, rows.count * Index{sizeof(T)}, place, body); });
  };
  if (x.table == nullptr) return run(x, x.cols, nullptr);
  for (const auto& [scalar, columns] : x.table->columns_by_type())
    run({.scalar = scalar}, count_of(columns), &columns);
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

// Calls visit(i, j, z) for each value. This serves lines that are too short for a packet.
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
  if (x.table != nullptr) return count_of(x.table->contiguous()) == x.cols;
  return by_rows(x) ? floating : x.row_stride == x.item_bytes();
}

void add_product(const Standardized& z, RowRange rows, const double* coef, double* out) {
  const ArrayView& x = z.values;
  const double* shift = z.coordinates.shift.data();
  const double* scale = z.coordinates.scale.data();
  if (by_rows(x)) {
    for_each_row_group(x, rows, [=, cols = x.cols](auto lines) {
      const auto dots = dot_lines<0>(
          lines, cols, [=](int, Index j) { return simd::load(shift + j); },
          [=](Index j) { return simd::load(coef + j) * simd::load(scale + j); });
      for (int k = 0; k < std::ssize(dots); ++k) out[lines.line(k)] += dots[k];
    });
  } else if (rows.count >= kLanes) {
    for_each_column_group(x, rows, [=](auto lines) {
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
    for_each_row_group(x, rows, [=, cols = x.cols](auto lines) {
      add_lines<1>(
          lines, cols, [=](int, Index j) { return simd::load(shift + j); },
          [=](int k) { return values[lines.line(k)]; },
          [=](Index j) { return simd::load(scale + j); }, out);
    });
  } else if (rows.count >= kLanes) {
    for_each_column_group(x, rows, [=](auto lines) {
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
