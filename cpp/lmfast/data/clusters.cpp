#include "lmfast/data/clusters.hpp"

#include "lmfast/data/block.hpp"

namespace lmfast {

Clusters::Clusters(const ArrayView& codes, const Weights& weights)
    : given_(codes), weights_(weights) {
  require_rows(codes, "cluster", weights.rows());
  if (codes.remote != nullptr) return;
  codes.cols == 1 ? number_as_they_appear(codes.column(0)) : number_pairs();
}

void Clusters::number_as_they_appear(const ArrayView& codes) {
  std::vector<Code> number_of;
  std::array<Code, kMaxBlockRows> block{};
  std::array<Code, kMaxBlockRows> fresh{};
  std::array<double, kMaxBlockRows> weight{};
  for_each_block({0, codes.rows}, kMaxBlockRows, [&](RowRange rows) {
    read_codes(codes, rows, 0, block.data());
    const Index most = *std::max_element(block.begin(), block.begin() + rows.count);
    if (most >= count_of(number_of)) number_of.resize((2 * most) + 1, kNone);
    weights_.read(rows, weight.data());
    // New clusters come at random, so they are found without a branch.
    Code* numbers = number_of.data();
    Index found = 0;
    for (Index i = 0; i < rows.count; ++i) {
      const Code is_new = Code{numbers[block[i]] == kNone} & Code{weight[i] > 0};
      numbers[block[i]] += is_new * static_cast<Code>(count() + found + 1);
      fresh[found] = block[i];
      found += is_new;
    }
    codes_.insert(codes_.end(), fresh.begin(), fresh.begin() + found);
  });
  // A cluster that has no weight adds nothing, so its rows may join the first.
  of_rows_ = allocate_matrix<Eigen::VectorX<Code>>(codes.rows, 1);
  for_each_task(Partition(codes.rows, kMaxBlockRows, 10), [&](RowRange task) {
    Code* own = of_rows_.data();
    read_codes(codes, task, 0, own + task.first);
    for (Index i = task.first; i < task.end(); ++i) own[i] = std::max(number_of[own[i]], 0);
  });
}

// A pair's code is the same in every chunk, and is exact as a double.
void Clusters::number_pairs() {
  constexpr Index kCodesPerColumn = Index{1} << 26;
  const Clusters first(given_.column(0), weights_);
  const Clusters second(given_.column(1), weights_);
  const RowsByGroup sorted(first.of_rows(), std::max<Index>(first.count(), 1));
  of_rows_.setZero(given_.rows);
  Indices latest(second.count(), -1);  // the last pair that each of the second was in
  for (Index k = 0; k < first.count(); ++k) {
    const Index earlier = count();
    for (Index place = sorted.starts[k]; place < sorted.starts[k + 1]; ++place) {
      const Index row = sorted.rows[place];
      if (weights_[row] == 0) continue;
      const Index other = second.of_rows()[row];
      if (latest[other] < earlier) {
        latest[other] = count();
        codes_.push_back((first.codes()[k] * kCodesPerColumn) + second.codes()[other]);
      }
      of_rows_[row] = static_cast<Code>(latest[other]);
    }
  }
}

void ClusterSums::operator+=(const ClusterSums& other) {
  ClusterSums both{codes};
  both.codes.insert(both.codes.end(), other.codes.begin(), other.codes.end());
  std::ranges::sort(both.codes);
  both.codes.erase(std::ranges::unique(both.codes).begin(), both.codes.end());
  both.sums = Matrix::Zero(sums.rows(), count_of(both.codes));
  for (const ClusterSums* part : {&std::as_const(*this), &other}) {
    for (Index k = 0; k < part->sums.cols(); ++k)
      both.sums.col(std::ranges::lower_bound(both.codes, part->codes[k]) - both.codes.begin()) +=
          part->sums.col(k);
  }
  *this = std::move(both);
}

void add_by_cluster(const ConstMatrixRef& z, const ConstMatrixRef& factors,
                    std::span<const Code> slots, Matrix& sums) {
  constexpr Index kAhead = 16;
  const Index rows = count_of(slots);
  const Index cols = z.cols();
  const Index stride = z.outerStride();
  const Index size = sums.rows();
  const double* values = z.data();
  for (Index k = 0; k < factors.cols(); ++k) {
    double* first = sums.data() + (k * cols);
    const double* own = factors.col(k).data();
    for (Index i = 0; i < rows; ++i) {
      __builtin_prefetch(first + (size * slots[std::min(i + kAhead, rows - 1)]));
      double* sum = first + (size * slots[i]);
      const double factor = own[i];
      for (Index j = 0; j < cols; ++j) sum[j] += factor * values[i + (j * stride)];
    }
  }
}

ClusterDesign::ClusterDesign(const Design& base, const Matrix& factors, const Clusters& clusters)
    : Design(clusters.count(), factors.cols() * base.cols()),
      base_(base),
      factors_(factors),
      clusters_(clusters),
      members_(clusters.of_rows(), clusters.count()) {}

void ClusterDesign::gather(std::span<const Index> rows, MatrixRef out) const {
  const Index count = count_of(rows);
  if (rows.back() - rows.front() == count - 1 && std::ranges::is_sorted(rows))
    return base_.pack({rows.front(), count}, out);
  base_.pack_picked(rows, out);
}

void ClusterDesign::pack(RowRange range, MatrixRef out) const {
  constexpr Index kGathered = 128;
  Matrix sums = Matrix::Zero(cols(), range.count);
  Panel<> z(kGathered, base_.cols());
  Matrix factors(kGathered, factors_.cols());
  std::vector<Code> slots;
  const Index first = members_.starts[range.first];
  for_each_block({first, members_.starts[range.end()] - first}, kGathered, [&](RowRange part) {
    const auto rows = std::span(members_.rows).subspan(part.first, part.count);
    slots.clear();
    for (const Index row : rows) {
      for (Index k = 0; k < factors.cols(); ++k) factors(count_of(slots), k) = factors_(row, k);
      slots.push_back(static_cast<Code>(clusters_.of_rows()[row] - range.first));
    }
    gather(rows, z.top(part.count));
    add_by_cluster(z.top(part.count), factors, slots, sums);
  });
  out.topRows(range.count) = sums.transpose();
}

}  // namespace lmfast
