// A block is a few rows of a design, held in cache, with the three products that every pass is
// made of: Z·B, Zᵀ·V and Zᵀ·D·Z. Per-row operands have padded(rows) rows, zero in the padding.
#pragma once

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/sparse_block.hpp"

namespace lmfast {

inline constexpr Index kMaxBlockRows = 512;

// The precision of products within one block. Totals over blocks are always double.
enum class Precision : std::uint8_t { float64, float32 };

// What a pass does with each block. This decides the sizes of blocks and tasks.
struct Workload {
  Index products = 0;  // how many of Z·B and Zᵀ·V
  Index width = 1;     // the columns of B and V
  Index grams = 0;
  Precision precision = Precision::float64;
  bool needs_panel = false;  // the pass reads panel() itself
  bool squares = false;      // the pass calls square_values()
  Index other_sums = 0;      // values that a task adds up, beside its products
  Index other_work = 0;      // multiply-adds for each row, beside its products
};

// The columns that a dense design would have if its products cost as much as this one's.
double effective_cols(const Design& design);

class BlockPlan {
 public:
  BlockPlan(const Design& design, const Workload& workload);

  [[nodiscard]] Index block_rows() const { return block_rows_; }
  [[nodiscard]] Partition partition() const;

 private:
  friend class Block;
  const Design& design_;
  Workload workload_;
  const Standardized* in_place_;        // set when products skip the packing
  std::optional<SparseLayout> sparse_;  // set when products skip the zeros
  Index touched_;                       // the effective number of columns
  Index row_work_;                      // multiply-adds per row
  Index block_rows_;
};

class Block {
 public:
  explicit Block(const BlockPlan& plan);

  template <class Visit>
  void for_each(RowRange task, const Visit& visit) {
    for_each_block(task, plan_.block_rows_, [&](RowRange rows) {
      load(rows, {rows.end(), std::min(rows.count, task.end() - rows.end())});
      visit();
    });
    if (sparse_) sparse_->finish();
  }

  [[nodiscard]] RowRange rows() const { return rows_; }

  // Returns a padded buffer for the pass's own use. A slot keeps the same `cols` in every block.
  PanelView<double> scratch(int slot, Index cols) {
    std::optional<Panel<>>& held = scratch_.at(slot);
    return (held ? *held : held.emplace(plan_.block_rows_, cols)).top(padded(rows_.count));
  }

  // Returns Z·coef, which it writes to scratch slot 0.
  PanelView<double> scores(const ConstMatrixRef& coef) {
    const PanelView<double> out = scratch(0, coef.cols());
    multiply(coef, out);
    return out;
  }

  [[nodiscard]] PanelView<double> panel() {
    if (packed_cols() < cols()) throw std::logic_error("this pass must ask for a panel");
    return panel_.top(padded(rows_.count));
  }

  // Gives the prefetcher, for a pass that runs its own loops over panel().
  [[nodiscard]] Lookahead& lookahead() { return ahead_; }

  // out = Z·coef. Unless the pass needs a panel, every block must be given the same `coef`.
  void multiply(const ConstMatrixRef& coef, MatrixRef out);

  // out += Zᵀ·values. Unless the pass takes squares or Gram products, every block of a task must be
  // given the same `out`, which is complete only after the last.
  void add_cross(const ConstMatrixRef& values, MatrixRef out);

  // out += Zᵀ·diag(roots)²·Z in the upper triangle; null `roots` are ones. If the workload has just
  // one Gram product it may overwrite the block, so it must come last.
  void add_gram(const double* roots, MatrixRef out);

  void square_values();

 private:
  [[nodiscard]] Index cols() const { return plan_.design_.cols(); }
  [[nodiscard]] Index packed_cols() const {
    return plan_.in_place_ != nullptr || plan_.sparse_ ? 0 : cols();
  }
  [[nodiscard]] bool narrow() const { return plan_.workload_.precision == Precision::float32; }
  // A pass that takes only a Gram matrix in float32 packs a few rows at a time as it converts them,
  // since a whole panel of doubles would crowd the next block out of the cache.
  [[nodiscard]] bool packs_strips() const { return narrow() && plan_.workload_.products == 0; }
  void load(RowRange rows, RowRange next);
  void pack_narrow(const double* roots);

  const BlockPlan& plan_;
  RowRange rows_;
  Lookahead ahead_;
  Panel<> panel_;
  Panel<> scaled_;
  Panel<float> narrow_;
  std::optional<SparseBlock> sparse_;
  std::array<std::optional<Panel<>>, 5> scratch_;
};

// Calls add(block, sum) for each block, where zero() begins the sum of each task. The tasks' sums
// are merged in order, by += or by any `merge`.
auto sum_over_blocks(const Design& design, const Workload& workload, const auto& zero,
                     const auto& add, const auto&... merge) {
  const BlockPlan plan(design, workload);
  const auto summarize = [&](RowRange task) {
    auto sum = zero();
    Block block(plan);
    block.for_each(task, [&] { add(block, sum); });
    return sum;
  };
  return reduce(plan.partition(), summarize, merge...);
}

// Calls visit(block) for each block, from several threads.
void visit_blocks(const Design& design, const Workload& workload,
                  const std::function<void(Block&)>& visit);

// Makes the `zero` argument of sum_over_blocks(), for a sum that is one matrix.
inline auto zeros(Index rows, Index cols) {
  return [=] {
    Matrix sum = allocate_matrix(rows, cols);
    sum.setZero();
    return sum;
  };
}

}  // namespace lmfast
