// The softmax of a block of scores, exact in the tails. With the largest score of each row taken
// out, Σ exp(z − top) = 1 + rest, and the logarithm of that is log1p(rest).
#pragma once

#include "lmfast/base/elementary.hpp"
#include "lmfast/kernel/panel.hpp"

namespace lmfast {

class SoftmaxBlock {
 public:
  using Packet = simd::Packet;

  // `scores` is padded. With `reference`, a first class of score 0 comes before its columns.
  SoftmaxBlock(const ConstMatrixRef& scores, bool reference)
      : classes_(scores.cols() + Index{reference}),
        rows_(scores.rows()),
        logs_(rows_, classes_),
        shares_(rows_, classes_),
        totals_(rows_, 1) {
    logs_.top(rows_).col(0).setZero();
    logs_.top(rows_).rightCols(scores.cols()) = scores;
    double* rest = totals_.col(0);
    for (Index i = 0; i < rows_; i += simd::kLanes) {
      Packet top = gap(i, 0);
      for (Index k = 1; k < classes_; ++k) top = simd::max(top, gap(i, k));
      for (Index k = 0; k < classes_; ++k) simd::store(logs_.col(k) + i, gap(i, k) - top);
    }
    for (Index k = 0; k < classes_; ++k) {
      for (Index i = 0; i < rows_; i += simd::kLanes) {
        simd::store(shares_.col(k) + i, simd::exp_nonpositive(gap(i, k)));
      }
    }
    for (Index i = 0; i < rows_; i += simd::kLanes) {
      Packet ties = simd::broadcast(-1.0);
      Packet below{};
      for (Index k = 0; k < classes_; ++k) {
        ties += gap(i, k) == 0 ? simd::broadcast(1.0) : Packet{};
        below += gap(i, k) == 0 ? Packet{} : probability(i, k);
      }
      simd::store(rest + i, ties + below);
      const Packet inverse = 1.0 / (1.0 + (ties + below));
      for (Index k = 0; k < classes_; ++k)
        simd::store(shares_.col(k) + i, probability(i, k) * inverse);
    }
  }

  [[nodiscard]] Index classes() const { return classes_; }

  // These read the packet of rows that starts at i. log(probability) = gap − excess.
  Packet probability(Index i, Index k) { return simd::load(shares_.col(k) + i); }
  Packet gap(Index i, Index k) { return simd::load(logs_.col(k) + i); }
  Packet excess(Index i) { return simd::log1p(simd::load(totals_.col(0) + i)); }

  PanelView<double> probabilities() { return shares_.top(rows_); }

  // Overwrites the gaps with the log-probabilities, and returns those.
  PanelView<double> take_log_probabilities() {
    for (Index i = 0; i < rows_; i += simd::kLanes) {
      const Packet normalizer = excess(i);
      for (Index k = 0; k < classes_; ++k) simd::store(logs_.col(k) + i, gap(i, k) - normalizer);
    }
    return logs_.top(rows_);
  }

 private:
  Index classes_;
  Index rows_;
  Panel<> logs_;
  Panel<> shares_;
  Panel<> totals_;
};

}  // namespace lmfast
