// Groups of rows whose errors may be correlated.
#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast {

class Clusters {
 public:
  // `codes` are whole numbers from 0, with gaps or not. Clusters are renumbered as they appear, so
  // that their labels cannot matter, and one whose rows have no weight is none.
  Clusters(const ArrayView& codes, const Weights& weights);

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] const Indices& of_rows() const { return of_rows_; }

 private:
  Indices of_rows_;
  Index count_ = 0;
};

// Adds factorsᵢ ⊗ zᵢ to column slots[i] of `sums`, for each of the first slots.size() rows.
void add_by_cluster(const ConstMatrixRef& z, const ConstMatrixRef& factors,
                    std::span<const Index> slots, Matrix& sums);

// A row Σ factorsᵢ ⊗ zᵢ for each cluster. It gathers the rows of a few clusters at a time, so the
// sums of very many are never held at once.
class ClusterDesign final : public Design {
 public:
  ClusterDesign(const Design& source, const Matrix& factors, const Clusters& clusters);

  void pack(RowRange range, MatrixRef out) const override;

 private:
  void gather(std::span<const Index> rows, MatrixRef out) const;

  const Design& source_;
  const Matrix& factors_;
  const Clusters& clusters_;
  Indices members_;  // the rows, sorted by cluster
  Indices starts_;   // of each cluster in members_
};

}  // namespace lmfast
