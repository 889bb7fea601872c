#pragma once

#include "lmfast/data/block.hpp"

namespace lmfast {

// Calls use(rows, their padded scores Z·coef) from several threads. It may overwrite the scores.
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
