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
      } else if (values.given()) {
        load(values, rows);
        for (Index j = 0; j < values.cols; ++j) {
          const Eigen::Map<const Vector> column(panel_.col(j), rows.count);
          sums(first + j, 0) += factors.dot(column);
          sums(first + j, 1) += factors.dot(column.cwiseAbs());
        }
      }
      first += values.cols;
    }
  }

 private:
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
    for (Index i = 0; i < rows.count; ++i)
      factors_[i] =
          1 + (0x1p-63 * std::abs(static_cast<double>(static_cast<std::int64_t>(phases_[i]))));
    const auto& [x, y, sample_weight, offset, trials, groups] = chunk_;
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
