#include "lmfast/data/checksums.hpp"

#include <bit>

#include "lmfast/data/block.hpp"

namespace lmfast {
namespace {

// Relative to the sum of magnitudes, this covers summing in another order, and differences in the
// last bit that a subtraction has magnified.
constexpr double kChecksumSlack = 1e-11;

class ChecksumTask {
 public:
  ChecksumTask(const Chunk& chunk, Index widest, Index block_rows)
      : chunk_(chunk),
        as_given_(Standardizer::identity(widest)),
        panel_(block_rows, widest),
        phases_(block_rows),
        factors_(block_rows) {}

  // Adds the rows to `sums`, whose first entry counts them.
  void add(RowRange rows, Matrix& sums) {
    find_factors(rows);
    const auto factors = factors_.head(rows.count);
    sums(0, 0) += static_cast<double>((factors.array() > 0).count());
    Index first = 1;
    for (const ArrayView& values : chunk_) {
      if (is_sparse(values)) {
        for (Index i = 0; i < rows.count; ++i) {
          values.table->for_each_stored(rows.first + i, [&](Index j, double value) {
            sums(first + j, 0) += factors[i] * value;
            sums(first + j, 1) += factors[i] * std::abs(value);
          });
        }
      } else if (values.table == nullptr && values.col_stride == values.item_bytes() &&
                 values.cols >= simd::kLanes) {
        values.with_type(
            [&]<class T>(T) { add_rows<T>(values, rows, sums.middleRows(first, values.cols)); });
      } else if (values.given()) {
        load(values, rows);
        Lookahead ahead =
            lookahead_of(values, {rows.end(), std::min(rows.count, values.rows - rows.end())});
        add_columns(rows.count, ahead, sums.middleRows(first, values.cols));
      }
      first += values.cols;
    }
  }

 private:
  // Contiguous rows are read where they lie, in runs that lie far apart so that memory keeps up.
  template <class T>
  void add_rows(const ArrayView& values, RowRange rows, MatrixRef sums) {
    using simd::kLanes;
    constexpr int kRuns = 8;
    const Index run = ceil_div(rows.count, kRuns);
    const Index last = values.cols - kLanes;
    const Index next_block = rows.count * values.row_stride;
    for (Index i = 0; i < run; ++i) {
      const std::byte* starts[kRuns];
      simd::Packet factors[kRuns];
      simd::unroll<kRuns>([&](int k) {
        const Index row = i + (k * run);
        starts[k] = values.address(rows.first + std::min(row, rows.count - 1), 0);
        factors[k] = simd::broadcast(row < rows.count ? factors_[row] : 0);
      });
      const auto add = [&](Index j, simd::Packet fresh) {
        simd::Packet plain{};
        simd::Packet absolute{};
        simd::unroll<kRuns>([&](int k) {
          const std::byte* address = starts[k] + (j * Index{sizeof(T)});
          __builtin_prefetch(address + next_block);
          const simd::Packet term = factors[k] * simd::load_as_double<T>(address);
          plain += term;
          absolute += simd::abs(term);
        });
        simd::store(&sums(j, 0), simd::load(&sums(j, 0)) + (fresh * plain));
        simd::store(&sums(j, 1), simd::load(&sums(j, 1)) + (fresh * absolute));
      };
      for (Index j = 0; j < last; j += kLanes) add(j, simd::broadcast(1.0));
      add(last, simd::fresh_lanes(values.cols));
    }
  }

  void add_columns(Index rows, Lookahead& ahead, MatrixRef sums) {
    using simd::kLanes;
    const PanelView<double> panel = columns(panel_.top(padded(rows)), 0, sums.rows());
    PanelView<double>(panel).bottomRows(panel.rows() - rows).setZero();
    factors_.segment(rows, panel.rows() - rows).setZero();
    ahead.spread_over(panel.size());
    for (Index j = 0; j < panel.cols(); ++j) {
      Trickle trickle = ahead.share(panel.rows(), panel.rows() / kLanes);
      simd::Packet plain[4] = {};
      simd::Packet absolute[4] = {};
      for (Index i = 0; i < panel.rows(); i += kRowUnit) {
        simd::unroll<4>([&](int c) {
          trickle.next();
          const simd::Packet term = simd::load(&factors_[i + (c * kLanes)]) *
                                    simd::load(&panel.coeffRef(i + (c * kLanes), j));
          plain[c] += term;
          absolute[c] += simd::abs(term);
        });
      }
      sums(j, 0) += simd::sum((plain[0] + plain[1]) + (plain[2] + plain[3]));
      sums(j, 1) += simd::sum((absolute[0] + absolute[1]) + (absolute[2] + absolute[3]));
    }
  }

  void load(const ArrayView& values, RowRange rows) {
    values.pack(rows, as_given_.shift.data(), as_given_.scale.data(), panel_.col(0),
                panel_.top(0).outerStride());
  }

  // Each row of X is multiplied by a factor that depends on its y, weight and so on, so the sums
  // change if X meets other rows of those. The factor must vary quickly with those values, yet
  // barely move if they are rounded differently. A double's bits, read as an integer, rise by 2⁵²
  // as it doubles, so a rate of a few thousand wraps about once in that span. Each role has its own
  // rate. The absolute value of the signed result keeps the factor continuous where it wraps.
  void find_factors(RowRange rows) {
    std::ranges::fill(phases_, 0);
    std::uint64_t rate = 2531;
    for (const ArrayView& values : std::span(chunk_).subspan(1)) {
      if (!values.given()) continue;
      load(values, rows);
      for (Index j = 0; j < values.cols; ++j) {
        const double* column = panel_.col(j);
        for (Index i = 0; i < rows.count; ++i)
          phases_[i] += rate * std::bit_cast<std::uint64_t>(column[i] + 0.0);
      }
      rate += 614;
    }
    // The leading bits of that absolute value become the fraction of a number from 1 to 2.
    for (Index i = 0; i < rows.count; ++i) {
      const std::uint64_t size = std::min(phases_[i], -phases_[i]);
      factors_[i] = std::bit_cast<double>(std::bit_cast<std::uint64_t>(1.0) + (size >> 11U));
    }
    const auto& [x, y, sample_weight, offset, trials, groups, factors] = chunk_;
    for (Index i = 0; sample_weight.given() && i < rows.count; ++i)
      factors_[i] *= sample_weight(rows.first + i) != 0 ? 1 : 0;
  }

  const Chunk& chunk_;
  Standardizer as_given_;
  Panel<> panel_;
  std::vector<std::uint64_t> phases_;
  Vector factors_;  // from 1 to 2, or 0 for a row of weight 0
};

}  // namespace

Matrix checksums(const Chunk& chunk) {
  Index size = 1;
  Index widest = 1;
  for (const ArrayView& values : chunk) {
    size += values.cols;
    widest = std::max(widest, values.cols);
  }
  const Index block_rows = padded(std::clamp<Index>(4096 / widest, 1, kMaxBlockRows));
  const Partition tasks(chunk[0].rows, block_rows, static_cast<double>((8 * widest) + 30));
  Matrix sums = reduce(tasks, [&](RowRange task) {
    Matrix own = Matrix::Zero(size, 2);
    ChecksumTask worker(chunk, widest, block_rows);
    for_each_block(task, block_rows, [&](RowRange rows) { worker.add(rows, own); });
    return own;
  });

  // A float32 column is rounded more coarsely, and so is every sum if the factors come from one.
  double slack = kChecksumSlack;
  for (const ArrayView& values : std::span(chunk).subspan(1)) {
    if (values.given()) slack = std::max(slack, 16 * values.epsilons().maxCoeff());
  }
  const Index cols = chunk[0].cols;
  sums.col(1).segment(1, cols).array() *= (16 * chunk[0].epsilons().array()).max(slack);
  sums.col(1).tail(size - 1 - cols) *= slack;
  return sums;
}

}  // namespace lmfast
