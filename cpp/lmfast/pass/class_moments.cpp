#include "lmfast/pass/class_moments.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/kernel/products.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

constexpr Index kBlockRows = 384;

// Rows of one class at a time are packed into a panel, so the cost does not grow with the classes.
class ClassAccumulator {
 public:
  ClassAccumulator(const ArrayView& x, const Weights& weights, const Matrix& shifts,
                   const Vector& scale, Scatter scatter)
      : x_(x),
        weights_(weights),
        shifts_(shifts),
        scale_(scale),
        scatter_(scatter),
        panel_(std::min(kBlockRows, x.rows), x.cols),
        weight_(kBlockRows),
        total_{Matrix::Zero(x.cols, shifts.cols()), Matrix::Zero(x.cols, shifts.cols()),
               Matrix::Zero(x.cols, x.cols * gram_count(scatter, shifts.cols()))} {}

  static Index gram_count(Scatter scatter, Index classes) {
    return scatter == Scatter::by_class ? classes : Index{scatter == Scatter::pooled};
  }

  void add(Index label, std::span<const Index> rows, Lookahead& ahead) {
    const Index count = count_of(rows);
    x_.pack(rows, shifts_.col(label).data(), scale_.data(), panel_.col(0),
            panel_.top(0).outerStride());
    PanelView<double> z = panel_.zero_padded(count);
    auto w = weight_.head(z.rows());
    w.setZero();
    for (Index i = 0; i < count; ++i) {
      w[i] = weights_[rows[i]];
      if (w[i] == 0) z.row(i) *= 0;  // Its squares could overflow. Multiplying keeps any NaN.
    }
    if (scatter_ == Scatter::indicators) {
      add_moments(z, label, ahead,
                  [](simd::Packet v) { return std::pair(indicator(v), 1.0 - indicator(v)); });
      return;
    }
    add_moments(z, label, ahead, [](simd::Packet v) { return std::pair(v, v * v); });
    if (scatter_ == Scatter::diagonal) return;
    if (!weights_.uniform()) kernel::scale_rows(z, (w = w.cwiseSqrt()).data(), z);
    kernel::add_gram(
        z, total_.grams.middleCols(scatter_ == Scatter::by_class ? label * x_.cols : 0, x_.cols),
        ahead);
  }

  ClassSums take() { return std::move(total_); }

 private:
  template <class Terms>
  void add_moments(const PanelView<double>& z, Index label, Lookahead& ahead, const Terms& terms) {
    for (Index j = 0; j < z.cols(); ++j) {
      Trickle trickle = ahead.share(2 * z.rows(), z.rows() / simd::kLanes);
      const double* column = z.col(j).data();
      simd::Packet sums[2] = {};
      simd::Packet squares[2] = {};
      for (Index i = 0; i < z.rows(); i += 2 * simd::kLanes) {
        simd::unroll<2>([&](int c) {
          trickle.next();
          const simd::Packet w = simd::load(weight_.data() + i + (c * simd::kLanes));
          const auto [first, second] = terms(simd::load(column + i + (c * simd::kLanes)));
          sums[c] = simd::multiply_add(w, first, sums[c]);
          squares[c] = simd::multiply_add(w, second, squares[c]);
        });
      }
      total_.sums(j, label) += simd::sum(sums[0] + sums[1]);
      total_.squares(j, label) += simd::sum(squares[0] + squares[1]);
    }
  }

  const ArrayView& x_;
  const Weights& weights_;
  const Matrix& shifts_;
  const Vector& scale_;
  Scatter scatter_;
  Panel<> panel_;
  Vector weight_;
  ClassSums total_;
};

// Computes Scatter::indicators for a sparse X, from its stored values alone.
ClassSums count_stored(const ArrayView& x, const ArrayView& y, const Weights& weights,
                       Index classes) {
  Matrix on = zeros(x.cols, classes)();
  Vector totals = Vector::Zero(classes);
  for (Index i = 0; i < x.rows; ++i) {
    const auto label = static_cast<Index>(y(i));
    const double weight = weights[i];
    totals[label] += weight;
    x.table->for_each_stored(
        i, [&](Index j, double value) { on(j, label) += weight * indicator(value); });
  }
  // A column that is always on was summed just as its class was, so this is then exactly 0.
  Matrix off = allocate_matrix(x.cols, classes);
  off = (-on).rowwise() + totals.transpose();
  return {std::move(on), std::move(off)};
}

}  // namespace

ClassSums class_sums(const ArrayView& x, const ArrayView& y, const Weights& weights,
                     const Matrix& shifts, const Vector& scale, Scatter scatter) {
  const Index classes = shifts.cols();
  if (scatter == Scatter::indicators && is_sparse(x)) return count_stored(x, y, weights, classes);
  const Index grams = ClassAccumulator::gram_count(scatter, classes);
  if (grams > 0) require_room_for_gram(x, x.cols);
  const Index row_work = x.cols * (2 + (grams > 0 ? x.cols / 2 : 0));
  // A chunk is sorted by class while it is in cache, and fills most of a panel for each.
  const Index batch_rows = std::clamp<Index>(classes * (grams > 0 ? 256 : 128), 512, 16384);
  const InputDesign design(false, x);
  const Partition partition(x.rows, batch_rows, static_cast<double>(row_work + (8 * x.cols) + 30),
                            merge_cost(x.cols * (classes + (grams * x.cols))));
  partition.require_room(x.cols * (classes + (grams * x.cols)));
  ClassSums total = reduce(partition, [&](RowRange task) {
    ClassAccumulator accumulator(x, weights, shifts, scale, scatter);
    std::vector<Indices> rows_of(classes);
    Vector labels(std::min(batch_rows, task.count));
    for_each_block(task, batch_rows, [&](RowRange batch) {
      y.read(batch, labels.data());
      for (Index i = 0; i < batch.count; ++i)
        rows_of[static_cast<Index>(labels[i])].push_back(batch.first + i);
      Lookahead ahead =
          design.lookahead({batch.end(), std::min(batch.count, task.end() - batch.end())});
      ahead.spread_over(batch.count * row_work);
      for (Index k = 0; k < classes; ++k) {
        for_each_block({0, count_of(rows_of[k])}, kBlockRows, [&](RowRange part) {
          accumulator.add(k, std::span(rows_of[k]).subspan(part.first, part.count), ahead);
        });
        rows_of[k].clear();
      }
    });
    return accumulator.take();
  });
  for (Index k = 0; k < grams; ++k) symmetrize(total.grams.middleCols(k * x.cols, x.cols));
  return total;
}

}  // namespace lmfast
