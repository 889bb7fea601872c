#include "lmfast/data/clusters.hpp"

#include <numeric>

#include "lmfast/base/reduce.hpp"

namespace lmfast {

Clusters::Clusters(const ArrayView& codes, const Weights& weights) : of_rows_(weights.rows()) {
  require_rows(codes, "cluster", weights.rows());
  constexpr Index kUnseen = -1;
  Indices number_of;
  Index current = 0;  // a row without weight adds nothing, so it may join its neighbour
  for (Index i = 0; i < codes.rows; ++i) {
    if (weights[i] > 0) {
      const auto code = static_cast<Index>(codes(i));
      if (code >= count_of(number_of)) number_of.resize((2 * code) + 1, kUnseen);
      if (number_of[code] == kUnseen) number_of[code] = count_++;
      current = number_of[code];
    }
    of_rows_[i] = current;
  }
  if (count_ < 2) {
    throw InvalidInput(
        "cluster puts every row of positive weight in a single cluster; cluster-robust errors need "
        "at least two, and are reliable with dozens");
  }
}

void add_by_cluster(const ConstMatrixRef& z, const ConstMatrixRef& factors,
                    std::span<const Index> slots, Matrix& sums) {
  for (Index k = 0; k < factors.cols(); ++k) {
    for (Index i = 0; i < count_of(slots); ++i) {
      double* sum = sums.col(slots[i]).data() + (k * z.cols());
      const double factor = factors(i, k);
      for (Index j = 0; j < z.cols(); ++j) sum[j] += factor * z(i, j);
    }
  }
}

ClusterDesign::ClusterDesign(const Design& source, const Matrix& factors, const Clusters& clusters)
    : Design(clusters.count(), factors.cols() * source.cols()),
      source_(source),
      factors_(factors),
      clusters_(clusters),
      members_(source.rows()),
      starts_(clusters.count() + 1) {
  for (const Index cluster : clusters.of_rows()) ++starts_[cluster];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (Index i = source.rows() - 1; i >= 0; --i) members_[--starts_[clusters.of_rows()[i]]] = i;
}

void ClusterDesign::gather(std::span<const Index> rows, MatrixRef out) const {
  const Index count = count_of(rows);
  if (rows.back() - rows.front() == count - 1 && std::ranges::is_sorted(rows))
    return source_.pack({rows.front(), count}, out);
  source_.pack_picked(rows, out);
}

void ClusterDesign::pack(RowRange range, MatrixRef out) const {
  constexpr Index kGathered = 128;
  Matrix sums = Matrix::Zero(cols(), range.count);
  Panel<> z(kGathered, source_.cols());
  Matrix factors(kGathered, factors_.cols());
  Indices slots;
  const Index first = starts_[range.first];
  for_each_block({first, starts_[range.end()] - first}, kGathered, [&](RowRange part) {
    const auto rows = std::span(members_).subspan(part.first, part.count);
    slots.clear();
    for (const Index row : rows) {
      for (Index k = 0; k < factors.cols(); ++k) factors(count_of(slots), k) = factors_(row, k);
      slots.push_back(clusters_.of_rows()[row] - range.first);
    }
    gather(rows, z.top(part.count));
    add_by_cluster(z.top(part.count), factors, slots, sums);
  });
  out.topRows(range.count) = sums.transpose();
}

}  // namespace lmfast
