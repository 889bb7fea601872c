#include "lmfast/data/block.hpp"

#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

Index tune(const char* name, Index fallback) {
  const char* v = std::getenv(name);
  return v ? std::atol(v) : fallback;
}

// Blocks are sized to stay in the second-level cache beside the next one. A tile must also run
// long enough to pay for adding up its lanes, which sets the least height.
Index choose_block_rows(Index cols, const Workload& workload) {
  static const Index kBytes = tune("BYTES", 64) * 1024;
  static const Index kMost = tune("MOST", 512);
  static const Index kGram = tune("GRAM", 256);
  static const Index kGramF = tune("GRAMF", 384);
  Index least = workload.width > 1 ? 128 : kRowUnit;
  if (workload.grams > 0) least = workload.precision == Precision::float32 ? kGramF : kGram;
  const Index fitting = kBytes / (std::max<Index>(cols, 1) * Index{sizeof(double)});
  return padded(std::clamp<Index>(fitting, least, kMost));
}

}  // namespace

BlockPlan::BlockPlan(const Design& design, const Workload& workload)
    : design_(design),
      workload_(workload),
      in_place_(workload.grams == 0 && !workload.needs_panel && workload.width == 1
                    ? design.as_contiguous_rows()
                    : nullptr),
      row_work_(design.cols() * ((workload.products * workload.width) + (workload.grams * (design.cols() + 3) / 2))),
      block_rows_(std::min(choose_block_rows(design.cols(), workload), padded(std::max<Index>(design.rows(), 1)))) {}

Partition BlockPlan::partition() const {
  // Fetching and packing a value costs about 4 multiply-adds, and a row's own arithmetic about 30.
  const auto cols = static_cast<double>(design_.cols());
  const auto summary = cols * (static_cast<double>(workload_.width) + (static_cast<double>(workload_.grams) * cols));
  return {design_.rows(), block_rows_, static_cast<double>(row_work_) + (4 * cols) + 30, 16 * summary};
}

Block::Block(const BlockPlan& plan)
    : plan_(plan),
      panel_(plan.block_rows_, plan.in_place_ == nullptr ? plan.design_.cols() : 0),
      scaled_(plan.block_rows_, plan.workload_.precision == Precision::float64 && plan.workload_.grams > 1 ? plan.design_.cols() : 0),
      narrow_(plan.block_rows_, plan.workload_.precision == Precision::float32 ? plan.design_.cols() : 0) {}

void Block::load(RowRange rows, RowRange next) {
  rows_ = rows;
  if (plan_.in_place_ == nullptr) {
    plan_.design_.pack(rows, panel_.top(rows.count));
    panel_.zero_padded(rows.count);
  }
  static const Index kOff = tune("NOPF", 0);
  ahead_ = next.count > 0 && !kOff ? plan_.design_.lookahead(next) : Lookahead{};
  ahead_.spread_over(rows.count * plan_.row_work_);
}

void Block::multiply(const ConstMatrixRef& coef, MatrixRef out) {
  if (plan_.in_place_ == nullptr) return kernel::multiply(panel(), coef, out, ahead_);
  plan_.in_place_->multiply_in_place(rows_, coef.data(), out.data(), ahead_);
  std::fill(out.data() + rows_.count, out.data() + padded(rows_.count), 0.0);
}

void Block::add_cross(const ConstMatrixRef& values, MatrixRef out) {
  if (plan_.in_place_ == nullptr) return kernel::add_cross(panel(), values, out, ahead_);
  plan_.in_place_->add_cross_in_place(rows_, values.data(), out.data(), ahead_);
}

void Block::add_gram(const double* roots, MatrixRef out) {
  if (roots == nullptr) return kernel::add_gram(panel(), out, ahead_);
  const auto add_through = [&](auto& target) {
    kernel::scale_rows(panel(), roots, target.top(padded(rows_.count)), ahead_);
    kernel::add_gram(target.top(padded(rows_.count)), out, ahead_);
  };
  if (plan_.workload_.precision == Precision::float32) return add_through(narrow_);
  add_through(plan_.workload_.grams > 1 ? scaled_ : panel_);
}

}  // namespace lmfast
