#include "lmfast/data/sparse_block.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {

SparseLayout::SparseLayout(const DesignParts& design)
    : parts(design), verbatim(!design.indicators) {
  const auto& [values, coordinates] = *parts.x;
  const Index first_x = Index{parts.intercept};
  if (parts.intercept) dense.push_back(0);
  std::vector<bool> in_run(values.cols);
  for (const auto& [first, run] : values.table->runs()) {
    for (Index j = first; j < first + run.cols; ++j) {
      in_run[j] = true;
      dense.push_back(first_x + j);
    }
  }
  first_shifted = count_of(dense);
  for (Index j = 0; j < values.cols; ++j) {
    if (in_run[j]) continue;
    verbatim = verbatim && coordinates.shift[j] == 0 && coordinates.scale[j] == 1;
    if (coordinates.shift[j] == 0) continue;
    slots.resize(values.cols, -1);
    slots[j] = static_cast<std::int32_t>(dense.size());
    dense.push_back(first_x + j);
    ++shifted;
  }
  for (Index t = 0; parts.targets != nullptr && t < parts.targets->values.cols; ++t)
    dense.push_back(first_x + values.cols + t);
}

SparseBlock::SparseBlock(const SparseLayout& layout, Index max_rows)
    : layout_(layout), panel_(max_rows, count_of(layout.dense)) {}

void SparseBlock::load(RowRange rows) {
  rows_ = rows;
  const DesignParts& parts = layout_.parts;
  const auto& [shift, scale] = parts.x->coordinates;
  const Table& table = *parts.x->values.table;
  const Index stride = panel_.top(0).outerStride();
  Index slot = 0;
  if (parts.intercept) std::fill_n(panel_.col(slot++), rows.count, 1.0);
  for (const auto& [first, run] : table.runs()) {
    run.pack(rows, &shift[first], &scale[first], panel_.col(slot), stride);
    slot += run.cols;
  }
  for (; slot < layout_.first_shifted + layout_.shifted; ++slot) {
    const Index j = layout_.dense[slot] - Index{parts.intercept};
    std::fill_n(panel_.col(slot), rows.count, -shift[j] * scale[j]);
  }
  if (parts.targets != nullptr) parts.targets->pack(rows, panel_.col(slot), stride);
  entries_ = table.sparse();
  entries_.starts += rows.first;
  if (!layout_.verbatim) copy_entries();
  PanelView<double> dense = panel_.zero_padded(rows.count);
  if (parts.indicators) dense = dense.unaryExpr(&indicator<double>);
}

void SparseBlock::copy_entries() {
  const auto& [shift, scale] = layout_.parts.x->coordinates;
  auto& [starts, columns, values] = copied_;
  starts.resize(rows_.count + 1);
  columns.resize(entries_.starts[rows_.count] - entries_.starts[0]);
  values.resize(columns.size());
  Index filled = 0;
  for (Index i = 0; i < rows_.count; ++i) {
    for (Index k = entries_.starts[i]; k < entries_.starts[i + 1]; ++k) {
      const std::int32_t j = entries_.columns[k];
      const double value = entries_.values[k];
      if (layout_.shifted > 0 && layout_.slots[j] >= 0) {
        panel_.col(layout_.slots[j])[i] = (value - shift[j]) * scale[j];
      } else {
        columns[filled] = j;
        values[filled++] = layout_.parts.indicators ? indicator(value) : value * scale[j];
      }
    }
    starts[i + 1] = filled;
  }
  entries_ = copied_.rows();
}

void SparseBlock::square_values() {
  if (layout_.verbatim) copy_entries();
  for (double& value : copied_.values) value *= value;
  panel() = panel().cwiseAbs2();
}

void SparseBlock::multiply(const ConstMatrixRef& coef, MatrixRef out) {
  kernel::multiply(panel(), Matrix(coef(at(layout_.dense), kAll)), out);
  const auto [starts, columns, values] = entries_;
  for (Index c = 0; c < coef.cols(); ++c) {
    const double* slopes = coef.col(c).data() + Index{layout_.parts.intercept};
    for (Index i = 0; i < rows_.count; ++i) {
      std::array<double, 2> sums{};
      Index k = starts[i];
      for (; k + 1 < starts[i + 1]; k += 2)
        simd::unroll<2>([&](int u) { sums[u] += values[k + u] * slopes[columns[k + u]]; });
      if (k < starts[i + 1]) sums[0] += values[k] * slopes[columns[k]];
      out(i, c) += sums[0] + sums[1];
    }
  }
}

void SparseBlock::add_cross(const ConstMatrixRef& factors, MatrixRef out) {
  Matrix dense = Matrix::Zero(count_of(layout_.dense), factors.cols());
  kernel::add_cross(panel(), factors, dense);
  const auto [starts, columns, values] = entries_;
  for (Index c = 0; c < factors.cols(); ++c) {
    for (Index slot = 0; slot < dense.rows(); ++slot) out(layout_.dense[slot], c) += dense(slot, c);
    double* sums = out.col(c).data() + Index{layout_.parts.intercept};
    for (Index i = 0; i < rows_.count; ++i) {
      const double factor = factors(i, c);
      for (Index k = starts[i]; k < starts[i + 1]; ++k) sums[columns[k]] += factor * values[k];
    }
  }
}

void SparseBlock::add_gram(const double* roots, MatrixRef out) {
  const Indices& dense = layout_.dense;
  const Index count = count_of(dense);
  Panel<> scaled(rows_.count, roots != nullptr ? count : 0);
  if (roots != nullptr) kernel::scale_rows(panel(), roots, scaled.top(padded(rows_.count)));
  const PanelView<double> z = roots != nullptr ? scaled.top(padded(rows_.count)) : panel();
  Matrix square = Matrix::Zero(count, count);
  kernel::add_gram(z, square);
  const auto upper = [&](Index i, Index j) -> double& {
    return out(std::min(i, j), std::max(i, j));
  };
  for (Index t = 0; t < count; ++t) {
    for (Index s = 0; s <= t; ++s) upper(dense[s], dense[t]) += square(s, t);
  }

  const auto [starts, columns, values] = entries_;
  const Index first_x = Index{layout_.parts.intercept};
  for (Index i = 0; i < rows_.count; ++i) {
    const double root = roots != nullptr ? roots[i] : 1;
    for (Index k = starts[i]; k < starts[i + 1]; ++k) {
      const Index j = first_x + columns[k];
      const double value = root * values[k];
      double* above = &out(first_x, j);
      for (Index l = starts[i]; l <= k; ++l) above[columns[l]] += value * (root * values[l]);
      for (Index s = 0; s < count; ++s) upper(dense[s], j) += value * z(i, s);
    }
  }
}

}  // namespace lmfast
