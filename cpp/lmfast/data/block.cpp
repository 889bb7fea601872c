#include "lmfast/data/block.hpp"

#include "lmfast/data/in_place.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

constexpr Index kStripRows = 32;
static_assert(kStripRows % kRowUnit == 0);

const Standardized* array_to_read_in_place(const Design& design, const Workload& workload) {
  const DesignParts parts = design.parts();
  const bool plain = parts.x != nullptr && parts.targets == nullptr && !parts.indicators;
  const bool light =
      workload.grams == 0 && workload.width <= 2 && !workload.needs_panel && !workload.squares;
  return light && plain && in_place::suits(parts.x->values) ? parts.x : nullptr;
}

std::optional<SparseLayout> sparse_layout(const Design& design, const Workload& workload) {
  const bool pays =
      workload.grams == 0 || effective_cols(design) < static_cast<double>(design.cols());
  if (!design.parts().sparse() || workload.needs_panel || !pays) return std::nullopt;
  SparseLayout layout(design.parts());
  if (workload.grams == 0 && !workload.squares) layout.consider_staging(workload.width);
  return layout;
}

// A block should stay in the second-level cache beside the next one. But a tile must run long
// enough to pay for adding up its lanes, and a column long enough for memory to stream it.
Index choose_block_rows(const Design& design, const Workload& workload, bool packed) {
  constexpr Index kValues = 8192;
  constexpr Index kMaxValues = 1 << 19;
  const DesignParts parts = design.parts();
  const bool by_columns = parts.x == nullptr || parts.targets != nullptr ||
                          parts.x->values.table != nullptr ||
                          parts.x->values.row_stride < parts.x->values.col_stride;
  Index least = kRowUnit;
  if (workload.width > 2) least = 128;
  if (workload.grams > 0 || by_columns) least = 256;
  if (workload.precision == Precision::float32) least = 384;
  if (workload.grams == 0 && packed)
    least = std::clamp(kMaxValues / std::max<Index>(design.cols(), 1), kRowUnit, least);
  const Index rows = std::clamp(kValues / std::max<Index>(design.cols(), 1), least, kMaxBlockRows);
  return padded(std::clamp<Index>(design.rows(), 1, rows));
}

}  // namespace

double effective_cols(const Design& design) {
  const auto cols = static_cast<double>(design.cols());
  if (!design.parts().sparse()) return cols;
  const ArrayView& x = design.parts().x->values;
  const auto dense = static_cast<double>(design.cols() - x.cols + x.table->dense_cols());
  return std::min(cols, dense + (4 * x.table->entries_per_row()));
}

BlockPlan::BlockPlan(const Design& design, const Workload& workload)
    : design_(design),
      workload_(workload),
      in_place_(array_to_read_in_place(design, workload)),
      sparse_(sparse_layout(design, workload)),
      touched_(sparse_ ? static_cast<Index>(effective_cols(design)) : design.cols()),
      row_work_(touched_ *
                    ((workload.products * workload.width) + (workload.grams * (touched_ + 3) / 2)) +
                workload.other_work),
      block_rows_(choose_block_rows(design, workload, in_place_ == nullptr && !sparse_)) {
  if (design.source() != nullptr) throw std::logic_error("this pass cannot run on a source");
}

// In multiply-adds, reading a value costs about 4, and a row's own arithmetic 30.
Partition BlockPlan::partition() const {
  const Index cols = design_.cols();
  const Index summary =
      (cols * (workload_.width + (workload_.grams * cols))) + workload_.other_sums;
  const Partition tasks(design_.rows(), block_rows_,
                        static_cast<double>(row_work_ + (4 * touched_) + 30), merge_cost(summary));
  tasks.require_room(summary);
  return tasks;
}

Block::Block(const BlockPlan& plan)
    : plan_(plan),
      panel_(packs_strips() ? kStripRows : plan.block_rows_, packed_cols()),
      scaled_(plan.block_rows_, !narrow() && plan.workload_.grams > 1 ? packed_cols() : 0),
      narrow_(plan.block_rows_, narrow() ? packed_cols() : 0) {
  if (plan.sparse_) sparse_.emplace(*plan.sparse_, plan.block_rows_);
}

void Block::square_values() {
  if (sparse_) return sparse_->square_values();
  panel() = panel().cwiseAbs2();
}

void Block::load(RowRange rows, RowRange next) {
  rows_ = rows;
  if (sparse_) return sparse_->load(rows);
  if (plan_.in_place_ != nullptr) return;
  if (!packs_strips()) {
    plan_.design_.pack(rows, panel_.top(rows.count));
    panel_.zero_padded(rows.count);
  }
  ahead_ = next.count > 0 ? plan_.design_.lookahead(next) : Lookahead{};
  ahead_.spread_over(rows.count * plan_.row_work_);
}

void Block::pack_narrow(const double* roots) {
  PanelView<float> all = narrow_.top(padded(rows_.count));
  for_each_block({0, rows_.count}, kStripRows, [&](RowRange strip) {
    plan_.design_.pack({rows_.first + strip.first, strip.count}, panel_.top(strip.count));
    const PanelView<float> part(&all(strip.first, 0), padded(strip.count), cols(),
                                Eigen::OuterStride<>(all.outerStride()));
    kernel::scale_rows(panel_.zero_padded(strip.count), roots + strip.first, part);
  });
}

void Block::multiply(const ConstMatrixRef& coef, MatrixRef out) {
  if (sparse_) return sparse_->multiply(coef, out);
  if (plan_.in_place_ == nullptr) return kernel::multiply(panel(), coef, out, ahead_);
  const Index ones = cols() - plan_.in_place_->values.cols;
  out.bottomRows(out.rows() - rows_.count).setZero();
  for (Index k = 0; k < coef.cols(); ++k) {
    out.col(k).head(rows_.count).setConstant(ones > 0 ? coef(0, k) : 0);
    in_place::add_product(*plan_.in_place_, rows_, coef.col(k).data() + ones, out.col(k).data());
  }
}

void Block::add_cross(const ConstMatrixRef& values, MatrixRef out) {
  if (sparse_) return sparse_->add_cross(values, out);
  if (plan_.in_place_ == nullptr) return kernel::add_cross(panel(), values, out, ahead_);
  const Index ones = cols() - plan_.in_place_->values.cols;
  for (Index k = 0; k < values.cols(); ++k) {
    if (ones > 0) out(0, k) += values.col(k).sum();
    in_place::add_cross(*plan_.in_place_, rows_, values.col(k).data(), out.col(k).data() + ones);
  }
}

void Block::add_gram(const double* roots, MatrixRef out) {
  if (sparse_) return sparse_->add_gram(roots, out);
  if (roots == nullptr) return kernel::add_gram(panel(), out, ahead_);
  if (packs_strips()) {
    pack_narrow(roots);
    return kernel::add_gram(narrow_.top(padded(rows_.count)), out, ahead_);
  }
  const auto add_through = [&](auto& target) {
    kernel::scale_rows(panel(), roots, target.top(padded(rows_.count)));
    kernel::add_gram(target.top(padded(rows_.count)), out, ahead_);
  };
  if (narrow()) return add_through(narrow_);
  add_through(plan_.workload_.grams > 1 ? scaled_ : panel_);
}

void visit_blocks(const Design& design, const Workload& workload,
                  const std::function<void(Block&)>& visit) {
  const BlockPlan plan(design, workload);
  for_each_task(plan.partition(), [&](RowRange task) {
    Block block(plan);
    block.for_each(task, [&] { visit(block); });
  });
}

}  // namespace lmfast
