// The three products of a block, for a design with sparse columns. Its dense columns go into a
// panel, and so does any sparse one that has a shift, since shifting would fill it.
#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast {

struct SparseLayout {
  explicit SparseLayout(const DesignParts& design);

  DesignParts parts;
  Indices dense;                    // the design's column in each of the panel's
  std::vector<std::int32_t> slots;  // each column of X's place in the panel, or −1; may be empty
  Index first_shifted = 0;          // in the panel
  Index shifted = 0;
  bool verbatim = true;  // the sparse entries can be used where they lie
};

class SparseBlock {
 public:
  SparseBlock(const SparseLayout& layout, Index max_rows);

  void load(RowRange rows);
  void multiply(const ConstMatrixRef& coef, MatrixRef out);
  void add_cross(const ConstMatrixRef& factors, MatrixRef out);
  void add_gram(const double* roots, MatrixRef out);

  void square_values();

 private:
  void copy_entries();
  [[nodiscard]] PanelView<double> panel() { return panel_.top(padded(rows_.count)); }

  const SparseLayout& layout_;
  RowRange rows_;
  Panel<> panel_;
  SparseRows entries_;  // from the block's first row, by the columns of X
  SparseStorage copied_;
};

}  // namespace lmfast
