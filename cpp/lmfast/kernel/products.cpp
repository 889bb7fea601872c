#include "lmfast/kernel/products.hpp"

#include <algorithm>

#include "lmfast/base/reduce.hpp"

namespace lmfast::kernel {
namespace {

using simd::unroll;
using simd::with_size;

// A tile keeps kTall × kWide sums in registers, beside kWide + 1 operands.
constexpr int kTall = simd::kRegisters == 32 ? 6 : 4;
constexpr int kWide = simd::kRegisters == 32 ? 4 : 3;

constexpr Index kSlabKilobytes = 160;
constexpr Index kBandKilobytes = 18;

template <class T>
struct Columns {
  T* data;
  Index stride;

  T* operator[](Index j) const { return data + (j * stride); }
  [[nodiscard]] Columns from(Index row, Index col) const { return {(*this)[col] + row, stride}; }
};

template <class View>
auto columns_of(View& view) {
  return Columns<std::remove_pointer_t<decltype(view.data())>>{view.data(), view.outerStride()};
}

// out(i, j) += aᵢ·bⱼ for Tall columns of a and Wide columns of b.
template <int Tall, int Wide, class T>
[[gnu::noinline]] void dot_tile(Columns<const T> a, Columns<const T> b, Index rows,
                                Columns<double> out, Trickle ahead) {
  using Packet = simd::PacketOf<T>;
  unroll<Wide>([&](int j) { __builtin_prefetch(out[j] + Tall - 1); });
  Packet sums[Tall][Wide] = {};
#pragma GCC unroll 2
  for (Index row = 0; row < rows; row += simd::kLanesOf<T>) {
    ahead.next();
    Packet right[Wide];
    unroll<Wide>([&](int j) { right[j] = simd::load(b[j] + row); });
    unroll<Tall>([&](int i) {
      const Packet left = simd::in_register(simd::load(a[i] + row));
      unroll<Wide>([&](int j) { sums[i][j] = simd::multiply_add(left, right[j], sums[i][j]); });
    });
  }
  unroll<Wide>([&](int j) {
    if constexpr (Tall >= 4)
      simd::add_sums<T>({sums[0][j], sums[1][j], sums[2][j], sums[3][j]}, out[j]);
    unroll<Tall % 4>([&](int i) { out[j][Tall - 1 - i] += simd::sum(sums[Tall - 1 - i][j]); });
  });
}

// out += aᵀb, or only the tiles that reach the upper triangle. A slab of a stays in the
// second-level cache, and streams past one band of b at a time, which stays in the first.
template <class T>
void dot_tiles(Columns<const T> a, Index a_cols, Columns<const T> b, Index b_cols, Index rows,
               bool upper, Columns<double> out, Lookahead& ahead) {
  const auto columns_in = [&](Index kilobytes, Index unit) {
    return std::max<Index>(1, 1024 * kilobytes / (rows * Index{sizeof(T)} * unit)) * unit;
  };
  for_each_block({0, a_cols}, columns_in(kSlabKilobytes, Index{kTall} * kWide), [&](RowRange slab) {
    const Index start = upper ? slab.first : 0;
    for_each_block({start, b_cols - start}, columns_in(kBandKilobytes, kWide), [&](RowRange band) {
      for (Index i = slab.first; i < std::min(slab.end(), upper ? band.end() : a_cols);
           i += kTall) {
        for (Index j = band.first; j < band.end(); j += kWide) {
          const Index wide = std::min<Index>(kWide, band.end() - j);
          const Index tall = std::min<Index>(kTall, (upper ? j + wide : a_cols) - i);
          if (tall <= 0) continue;
          const Trickle trickle = ahead.share(rows * tall * wide, rows / simd::kLanesOf<T>);
          with_size<kTall>(tall, [&]<int Tall>() {
            with_size<kWide>(wide, [&]<int Wide>() {
              dot_tile<Tall, Wide>(a.from(0, i), b.from(0, j), rows, out.from(i, j), trickle);
            });
          });
        }
      }
    });
  });
}

// Computes kRowUnit rows of a·b, for Wide columns of b, and writes or adds them to `out`.
template <int Wide>
void product_tile(Columns<const double> a, Columns<const double> b, Index depth,
                  Columns<double> out, bool add, Trickle ahead) {
  constexpr int kPackets = kRowUnit / simd::kLanes;
  simd::Packet sums[Wide][kPackets];
  unroll<Wide>([&](int j) {
    unroll<kPackets>([&](int i) {
      sums[j][i] = add ? simd::load(out[j] + (i * simd::kLanes)) : simd::Packet{};
    });
  });
  for (Index k = 0; k < depth; ++k) {
    unroll<2>([&](int) { ahead.next(); });
    simd::Packet right[Wide];
    unroll<Wide>([&](int j) { right[j] = simd::broadcast(b[j][k]); });
    unroll<kPackets>([&](int i) {
      const simd::Packet left = simd::in_register(simd::load(a[k] + (i * simd::kLanes)));
      unroll<Wide>([&](int j) { sums[j][i] = simd::multiply_add(left, right[j], sums[j][i]); });
    });
  }
  unroll<Wide>([&](int j) {
    unroll<kPackets>([&](int i) { simd::store(out[j] + (i * simd::kLanes), sums[j][i]); });
  });
}

void product_tiles(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef& out, bool add,
                   Lookahead& ahead) {
  for (Index row = 0; row < a.rows(); row += kRowUnit) {
    for (Index j = 0; j < b.cols(); j += kWide) {
      with_size<kWide>(b.cols() - j, [&]<int Wide>() {
        product_tile<Wide>(
            columns_of(a).from(row, 0), columns_of(b).from(0, j), a.cols(),
            columns_of(out).from(row, j), add,
            ahead.share(kRowUnit * a.cols() * Wide, std::max<Index>(2 * a.cols(), 1)));
      });
    }
  }
}

}  // namespace

void multiply(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef out, Lookahead& ahead) {
  product_tiles(a, b, out, false, ahead);
}

void add_product(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef out,
                 Lookahead& ahead) {
  product_tiles(a, b, out, true, ahead);
}

void multiply_triangular(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef out,
                         Lookahead& ahead) {
  for_each_block({0, b.cols()}, Index{4} * kWide, [&](RowRange band) {
    const auto part = b.middleCols(band.first, band.count);
    Index depth = b.rows();
    while (depth >= 16 &&
           part.middleRows<16>(depth - 16).cwiseAbs().rowwise().sum().eval().sum() == 0)
      depth -= 16;
    while (depth > 0 && part.row(depth - 1).isZero(0)) --depth;
    multiply(a.leftCols(depth), part.topRows(depth), out.middleCols(band.first, band.count), ahead);
  });
}

void add_cross(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef out, Lookahead& ahead) {
  dot_tiles(columns_of(a), a.cols(), columns_of(b), b.cols(), a.rows(), false, columns_of(out),
            ahead);
}

template <class T>
void add_gram(const PanelView<T>& a, MatrixRef out, Lookahead& ahead) {
  dot_tiles(columns_of(a), a.cols(), columns_of(a), a.cols(), a.rows(), true, columns_of(out),
            ahead);
}

template <class T>
void scale_rows(const ConstMatrixRef& a, const double* factors, PanelView<T> out) {
  const Index rows = a.rows();
  for (Index j = 0; j < a.cols(); ++j) {
    const double* source = columns_of(a)[j];
    T* target = columns_of(out)[j];
#pragma GCC unroll 4
    for (Index row = 0; row < rows; row += simd::kLanes) {
      simd::store(target + row, simd::load(source + row) * simd::load(factors + row));
    }
  }
}

template void add_gram(const PanelView<float>&, MatrixRef, Lookahead&);
template void add_gram(const PanelView<double>&, MatrixRef, Lookahead&);
template void scale_rows(const ConstMatrixRef&, const double*, PanelView<float>);
template void scale_rows(const ConstMatrixRef&, const double*, PanelView<double>);

}  // namespace lmfast::kernel
