// A panel is a cache-sized block of rows, stored by columns. Every kernel runs its packets down
// the columns, so no number of columns is awkward and per-row quantities need no shuffling.
#pragma once

#include <cstdint>
#include <memory>

#include "lmfast/base/simd.hpp"

namespace lmfast {

inline constexpr Index kCacheLine = 64;

// Kernels take a multiple of this many rows.
inline constexpr Index kRowUnit = 4 * simd::kLanes;

constexpr Index padded(Index rows) { return round_up(rows, kRowUnit); }

template <class T>
using PanelView = Eigen::Map<Eigen::MatrixX<T>, Eigen::Unaligned, Eigen::OuterStride<>>;

template <class T>
PanelView<T> columns(PanelView<T> view, Index first, Index count) {
  return {view.data() + (first * view.outerStride()), view.rows(), count,
          Eigen::OuterStride<>(view.outerStride())};
}

template <class T = double>
class Panel {
 public:
  // An odd number of cache lines between columns spreads them over all the cache's sets.
  Panel(Index max_rows, Index cols)
      : stride_((ceil_div(padded(max_rows), kLine) | 1) * kLine),
        cols_(cols),
        storage_(cols > 0 ? (stride_ * cols) + kLine : 0) {}

  [[nodiscard]] T* col(Index j) {
    const auto misalignment = reinterpret_cast<std::uintptr_t>(storage_.data()) % kCacheLine;
    return storage_.data() + ((kCacheLine - misalignment) % kCacheLine / sizeof(T)) + (j * stride_);
  }

  [[nodiscard]] PanelView<T> top(Index rows) {
    return {col(0), rows, cols_, Eigen::OuterStride<>(stride_)};
  }

  // The first `rows` rows, followed by rows of zeros up to a multiple of kRowUnit.
  PanelView<T> zero_padded(Index rows) {
    PanelView<T> view = top(padded(rows));
    if (rows < view.rows()) view.bottomRows(view.rows() - rows).setZero();
    return view;
  }

 private:
  static constexpr Index kLine = kCacheLine / sizeof(T);
  Index stride_;
  Index cols_;
  Eigen::VectorX<T> storage_;
};

}  // namespace lmfast
