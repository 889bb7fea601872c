// Least squares for as many small problems at once as a packet has lanes. It says which of them its
// Cholesky factor solves as well as promised, and leaves the others to the full solver.
#pragma once

#include "lmfast/fit/lane_model.hpp"
#include "lmfast/fit/many_fits.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {

// Reads [1, X, y], centred on one chosen row and multiplied by the roots of the weights.
class AnchoredRows {
 public:
  AnchoredRows(const Problem& whole, Index max_rows)
      : weights_(whole.weights()),
        centred_(whole.intercept),
        x_(Standardized::as_given(whole.x)),
        y_(Standardized::as_given(whole.family->y())),
        design_(centred_, x_, &y_),
        panel_(max_rows, design_.cols()),
        roots_(Vector::Zero(padded(max_rows))),
        filled_(padded(max_rows)) {}

  [[nodiscard]] const Design& design() const { return design_; }

  void anchor_at(Index row) {
    if (!centred_) return;
    for (Index j = 0; j < x_.values.cols; ++j) x_.coordinates.shift[j] = x_.values(row, j);
    y_.coordinates.shift[0] = y_.values(row);
  }

  [[nodiscard]] double shift(Index column) const {
    if (column + 1 == design_.cols()) return y_.coordinates.shift[0];
    return centred_ && column > 0 ? x_.coordinates.shift[column - 1] : 0;
  }

  // Reads the rows of the range or, if `order` is not empty, the rows at those places in it. They
  // are followed by zeros up to `height`, and a range before the first row gives only zeros.
  PanelView<double> read(RowRange range, Index height, std::span<const Index> order = {}) {
    PanelView<double> block = panel_.top(height);
    const Index count = range.end() > 0 ? range.count : 0;
    if (count < filled_) panel_.top(filled_).bottomRows(filled_ - count).setZero();
    filled_ = count;
    if (count == 0) return block;
    order.empty() ? design_.pack(range, block)
                  : design_.pack_picked(order.subspan(range.first, range.count), block);

    if (weights_.uniform()) return block;
    if (order.empty()) weights_.read_roots(range, roots_.data());
    for (Index i = 0; i < range.count && !order.empty(); ++i)
      roots_[i] = std::sqrt(weights_[order[range.first + i]]);
    kernel::scale_rows(block, roots_.data(), block);
    return block;
  }

  [[nodiscard]] PanelView<double> last_read() { return panel_.top(padded(filled_)); }

  // How many of the last `count` rows that were read have a positive weight.
  [[nodiscard]] Index live_rows(Index count) const {
    return weights_.uniform() ? count : (roots_.head(count).array() > 0).count();
  }

 private:
  const Weights& weights_;
  bool centred_;
  Standardized x_;
  Standardized y_;
  InputDesign design_;
  Panel<> panel_;
  Vector roots_;
  Index filled_;  // the panel has only zeros from this row on
};

class LaneSolver {
 public:
  using Packets = std::vector<simd::Packet>;

  explicit LaneSolver(const LaneModel& model);

  // These count the columns of [1, X, y], and the entries in a triangle of their Gram matrix.
  [[nodiscard]] Index cols() const { return size_ + 1; }
  [[nodiscard]] Index entries() const { return place(0, cols()); }
  static constexpr Index place(Index i, Index j) { return (j * (j + 1) / 2) + i; }

  // The inputs, one problem in each lane: the upper triangle of the Gram matrix of the columns less
  // `shifts`, and the number of rows of positive weight. solve() overwrites `gram`.
  Packets gram;
  Packets shifts;
  simd::Packet rows{};

  // Sets one lane's shifts, and writes the upper triangle of `sums` to that lane of `packed`.
  void load(int lane, const AnchoredRows& anchored, const Matrix& sums, Packets& packed) {
    for (Index j = 0; j < cols(); ++j) {
      shifts[j][lane] = anchored.shift(j);
      for (Index i = 0; i <= j; ++i) packed[place(i, j)][lane] = sums(i, j);
    }
  }

  void solve();

  // Writes one lane's result as fit k, or returns false if it is not good enough.
  [[nodiscard]] bool record(int lane, Index k, const ManyFits& out) const {
    if (sound_[lane] == 0) return false;
    for (Index j = 0; j < size_; ++j) {
      out.params[(k * size_) + j] = coef_[j][lane];
      out.errors[(k * size_) + j] = errors_[j][lane];
    }
    out.status[k] = pins_[lane] == 0 ? Status::ok : Status::collinear;
    return true;
  }

  [[nodiscard]] double rank(int lane) const { return static_cast<double>(size_) - pins_[lane]; }

  // After solve(), works out what influences() needs.
  void invert();

  // For one lane, writes the matrix that takes a row of [1, X, y] to its A⁻¹·z and its residual.
  void influences(int lane, Matrix& out) const;

 private:
  void add_ridge();
  void pin_columns();
  static constexpr int kAnySize = 9;  // stands for this size and all larger ones
  template <int Size>
  void factor();
  void blank_and_shorten();

  const LaneModel& model_;
  Index size_;
  Packets squares_;
  Packets ridge_;
  Packets coef_;
  Packets errors_;
  Packets inverse_;  // the upper triangle of A⁻¹
  Packets pinned_;   // 1 for a column that is held at zero
  simd::Packet pins_{};
  simd::Packet sound_{};
};

}  // namespace lmfast
