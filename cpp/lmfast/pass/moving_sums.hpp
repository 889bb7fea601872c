// The meat of Newey and West (1987), Σ (1 − |i − j| / (lags + 1))·gᵢ·gⱼᵀ over |i − j| ≤ lags.
//
// It is the Gram matrix of the sums of lags + 1 consecutive rows, over lags + 1, where the windows
// may overhang either end. So it is never negative, and consecutive stretches of rows merge.
#pragma once

#include "lmfast/linalg/qr.hpp"

namespace lmfast {

struct MovingSums {
  Index lags = 0;
  Matrix triangle;  // of a QR of the sums over whole windows
  Matrix head;      // the first `lags` rows, or all if there are fewer
  Matrix tail;

  static MovingSums of(const ConstMatrixRef& rows, Index lags) {
    const Index ends = std::min(lags, rows.rows());
    MovingSums sums{lags, Matrix::Zero(rows.cols(), rows.cols()), rows.topRows(ends),
                    rows.bottomRows(ends)};
    sums.add_windows(rows);
    return sums;
  }

  // The other's rows must come next.
  void operator+=(const MovingSums& next) {
    append_rows(triangle, next.triangle);
    add_windows(stacked(tail, next.head));
    if (head.rows() < lags) {
      const Matrix first = stacked(head, next.head);
      head = first.topRows(std::min(lags, first.rows()));
    }
    const Matrix last = stacked(tail, next.tail);
    tail = last.bottomRows(std::min(lags, last.rows()));
  }

  // Returns R such that RᵀR is the meat.
  [[nodiscard]] Matrix root() const {
    const MovingSums overhang = of(Matrix::Zero(lags, triangle.cols()), lags);
    MovingSums all = overhang;
    all += *this;
    all += overhang;
    return all.triangle / std::sqrt(static_cast<double>(lags + 1));
  }

  static auto members(auto& self) {
    return std::tie(self.lags, self.triangle, self.head, self.tail);
  }

 private:
  static Matrix stacked(const Matrix& top, const Matrix& bottom) {
    Matrix both(top.rows() + bottom.rows(), top.cols());
    both.topRows(top.rows()) = top;
    both.bottomRows(bottom.rows()) = bottom;
    return both;
  }

  void add_windows(const ConstMatrixRef& rows) {
    if (rows.rows() <= lags) return;
    Matrix windows(rows.rows() - lags, rows.cols());
    for (Index j = 0; j < rows.cols(); ++j) {
      double sum = windows(0, j) = rows.col(j).head(lags + 1).sum();
      for (Index i = 1; i < windows.rows(); ++i)
        windows(i, j) = sum += rows(i + lags, j) - rows(i - 1, j);
    }
    append_rows(triangle, windows);
  }
};

}  // namespace lmfast
