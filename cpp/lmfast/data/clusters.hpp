// Groups of rows whose errors may be correlated.
#pragma once

#include <numeric>

#include "lmfast/data/design.hpp"
#include "lmfast/data/factors.hpp"

namespace lmfast {

// Sorts rows by their group codes, which run from 0 to count − 1 (a counting sort).
struct RowsByGroup {
  RowsByGroup(const auto& codes, Index count) : rows(codes.size()), starts(count + 1) {
    for (const auto code : codes) ++starts[code];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Index i = count_of(codes) - 1; i >= 0; --i) rows[--starts[codes[i]]] = i;
  }

  Indices rows;
  Indices starts;  // where each group begins in `rows`, and lastly the number of rows
};

class Clusters final : public Portable {
 public:
  // `codes` are whole numbers from 0, and may have gaps. With two columns, each pair is a cluster.
  // Clusters are renumbered as they appear, so that their labels cannot matter. A cluster whose
  // rows all have weight 0 is not counted.
  Clusters(const ArrayView& codes, const Weights& weights);

  // These three know only of rows in memory.
  [[nodiscard]] Index count() const { return count_of(codes_); }
  [[nodiscard]] std::span<const Code> of_rows() const {
    return {of_rows_.data(), static_cast<std::size_t>(of_rows_.size())};
  }
  [[nodiscard]] const Indices& codes() const { return codes_; }
  void serialize(Writer& out) const override { out.construct<Clusters>(given_, weights_); }

 private:
  void number_as_they_appear(const ArrayView& codes);
  void number_pairs();

  ArrayView given_;
  const Weights& weights_;
  Eigen::VectorX<Code> of_rows_;
  Indices codes_;
};

// Partial sums by cluster: column k of `sums` belongs to the cluster codes[k].
struct ClusterSums {
  Indices codes;
  Matrix sums;

  void operator+=(const ClusterSums& other);
  static auto members(auto& self) { return std::tie(self.codes, self.sums); }
};

// Adds factorsᵢ ⊗ zᵢ to column slots[i] of `sums`, for each of the first slots.size() rows.
void add_by_cluster(const ConstMatrixRef& z, const ConstMatrixRef& factors,
                    std::span<const Code> slots, Matrix& sums);

// A row Σ factorsᵢ ⊗ zᵢ for each cluster. It gathers the rows of a few clusters at a time, so the
// sums of very many are never held at once.
class ClusterDesign final : public Design {
 public:
  ClusterDesign(const Design& base, const Matrix& factors, const Clusters& clusters);

  void pack(RowRange range, MatrixRef out) const override;

 private:
  void gather(std::span<const Index> rows, MatrixRef out) const;

  const Design& base_;
  const Matrix& factors_;
  const Clusters& clusters_;
  RowsByGroup members_;
};

}  // namespace lmfast
