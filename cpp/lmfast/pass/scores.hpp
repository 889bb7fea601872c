// The pass behind prediction.
#pragma once

#include "lmfast/data/block.hpp"

namespace lmfast {

// Calls use(rows, Z·coef for those rows), from several threads. The scores are padded, and `use`
// may overwrite them.
template <class Use>
void for_each_score_block(const Design& design, const ConstMatrixRef& coef, const Use& use) {
  visit_blocks(design, {.products = 1, .width = coef.cols()},
               [&](Block& block) { use(block.rows(), block.scores(coef)); });
}

// Z·coef
inline Matrix scores(const Design& design, const ConstMatrixRef& coef) {
  Matrix all(design.rows(), coef.cols());
  for_each_score_block(design, coef, [&](RowRange rows, const PanelView<double>& block) {
    all.middleRows(rows.first, rows.count) = block.topRows(rows.count);
  });
  return all;
}

}  // namespace lmfast
