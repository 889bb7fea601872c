// The three products of a block, for a design with sparse columns. Its dense columns go into a
// panel, and so does any sparse one that has a shift, since shifting would fill it.
#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast {

struct SparseLayout {
  explicit SparseLayout(const DesignParts& design);

  // Chooses to stage the products of a pass that makes only Z·B and Zᵀ·V, if that pays.
  void consider_staging(Index width);

  DesignParts parts;
  Indices dense;                    // the design's column in each of the panel's
  std::vector<std::int32_t> slots;  // each column of X's place in the panel, or −1; may be empty
  Index first_shifted = 0;          // in the panel
  Index shifted = 0;
  bool verbatim = true;  // the sparse entries can be used where they lie

  // Staged products use the entries where they lie too. Each task copies B with the scales applied
  // and each column's coefficients side by side, and keeps its sums likewise until it ends.
  bool staged = false;
  Vector factors;                        // by column of X: its scale, or 0 if it is in the panel
  std::shared_ptr<const Matrix> filled;  // dense copies of the shifted columns
};

class SparseBlock {
 public:
  SparseBlock(const SparseLayout& layout, Index max_rows);

  void load(RowRange rows);
  void multiply(const ConstMatrixRef& coef, MatrixRef out);
  void add_cross(const ConstMatrixRef& factors, MatrixRef out);
  void add_gram(const double* roots, MatrixRef out);

  void square_values();

  // Adds any staged sums to the `out` of add_cross().
  void finish();

 private:
  void copy_entries();
  [[nodiscard]] PanelView<double> panel() { return panel_.top(padded(rows_.count)); }

  const SparseLayout& layout_;
  RowRange rows_;
  Panel<> panel_;
  SparseRows entries_;  // from the block's first row, by the columns of X
  SparseStorage copied_;
  Matrix staged_coef_;  // a column for each column of X
  Matrix staged_sums_;
  std::optional<MatrixRef> sums_out_;
};

}  // namespace lmfast
