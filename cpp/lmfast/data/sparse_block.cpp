#include "lmfast/data/sparse_block.hpp"

#include "lmfast/data/block.hpp"
#include "lmfast/data/derived_designs.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;
using simd::unroll;

constexpr int kMaxPackets = 8;  // of one row's scores, held in registers

// out += X·slopes
void add_product(SparseRows x, Index rows, const double* slopes, double* out) {
  for (Index i = 0; i < rows; ++i) out[i] += sparse_dot(x, i, slopes);
}

// sums += Xᵀ·factors
void add_transposed_product(SparseRows x, Index rows, const double* factors,
                            double* __restrict sums) {
  const auto [starts, columns, values] = x;
  const Index next_block = starts[rows] - starts[0];
  for (Index i = 0; i < rows; ++i) {
    const double factor = factors[i];
    const Index end = starts[i + 1];
    Index k = starts[i];
    for (; k + 3 < end; k += 4) {
      // These entries are in cache by now, so memory is free to fetch the next block's.
      __builtin_prefetch(values + k + next_block, 0, 2);
      __builtin_prefetch(columns + k + next_block, 0, 2);
      unroll<4>([&](int u) { sums[columns[k + u]] += factor * values[k + u]; });
    }
    for (; k < end; ++k) sums[columns[k]] += factor * values[k];
  }
}

// Calls body<Packets>(first score) for groups of scores that cover `width` of them.
void for_each_score_group(Index width, const auto& body) {
  for_each_block({0, width}, kMaxPackets * kLanes, [&](RowRange group) {
    simd::with_size<kMaxPackets>(ceil_div(group.count, kLanes),
                                 [&]<int Packets>() { body.template operator()<Packets>(group); });
  });
}

// out += X·slopesᵀ, where the rows of `slopes` are padded to whole packets.
void add_products(SparseRows x, Index rows, const Matrix& slopes, MatrixRef out) {
  for_each_score_group(out.cols(), [&]<int Packets>(RowRange group) {
    for (Index i = 0; i < rows; ++i) {
      Packet sums[Packets] = {};
      for (Index k = x.starts[i]; k < x.starts[i + 1]; ++k) {
        const double* own = &slopes(group.first, x.columns[k]);
        const Packet value = simd::broadcast(x.values[k]);
        unroll<Packets>([&](int u) {
          sums[u] = simd::multiply_add(value, simd::load(own + (u * kLanes)), sums[u]);
        });
      }
      std::array<double, Packets * kLanes>
          scores;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      unroll<Packets>([&](int u) { simd::store(&scores[u * kLanes], sums[u]); });
      for (Index c = 0; c < group.count; ++c) out(i, group.first + c) += scores[c];
    }
  });
}

// sums += factorsᵀ·X, likewise.
void add_transposed_products(SparseRows x, Index rows, const ConstMatrixRef& factors,
                             Matrix& sums) {
  for_each_score_group(factors.cols(), [&, x]<int Packets>(RowRange group) {
    std::array<double, Packets * kLanes> row{};
    double* const first = sums.data() + group.first;
    const Index stride = sums.rows();
    for (Index i = 0; i < rows; ++i) {
      for (Index c = 0; c < group.count; ++c) row[c] = factors(i, group.first + c);
      Packet own[Packets];
      unroll<Packets>([&](int u) { own[u] = simd::load(&row[u * kLanes]); });
      const Index end = x.starts[i + 1];
      for (Index k = x.starts[i]; k < end; ++k) {
        double* target = first + (x.columns[k] * stride);
        const Packet value = simd::broadcast(x.values[k]);
        unroll<Packets>([&](int u) {
          simd::store(target + (u * kLanes),
                      simd::multiply_add(value, own[u], simd::load(target + (u * kLanes))));
        });
      }
    }
  });
}

// So many columns are transposed at a time, which keeps them in the first-level cache.
Index staging_strip(Index width) { return std::max<Index>(2048 / (width + 1), 8); }

Matrix staging_area(Index width, Index cols) {
  return zeros(width == 1 ? 1 : round_up(width, kLanes), cols)();
}

}  // namespace

SparseLayout::SparseLayout(const DesignParts& design)
    : parts(design), verbatim(!design.indicators) {
  const ArrayView& values = parts.x->values;
  const Index first_x = Index{parts.intercept};
  if (parts.intercept) dense.push_back(0);
  for (const auto& [first, run] : values.table->runs()) {
    for (Index j = first; j < first + run.cols; ++j) dense.push_back(first_x + j);
  }
  first_shifted = count_of(dense);
  const auto add_sparse = [&](Index first, Index end) {
    const auto shifts = parts.x->coordinates.shift.segment(first, end - first).array();
    verbatim =
        verbatim &&
        (parts.x->coordinates.scale.segment(first, end - first).array() - 1).abs().sum() == 0;
    if (shifts.abs().sum() == 0) return;
    verbatim = false;
    slots.resize(parts.x->values.cols, -1);
    for (Index j = first; j < end; ++j) {
      if (shifts[j - first] == 0) continue;
      slots[j] = static_cast<std::int32_t>(dense.size());
      dense.push_back(first_x + j);
      ++shifted;
    }
  };
  Index next = 0;
  for (const auto& [first, run] : values.table->runs())
    add_sparse(std::exchange(next, first + run.cols), first);
  add_sparse(next, values.cols);
  for (Index t = 0; parts.targets != nullptr && t < parts.targets->values.cols; ++t)
    dense.push_back(first_x + values.cols + t);
}

// Staging costs a copy of the coefficients, and passes over the entries of shifted columns in vain.
void SparseLayout::consider_staging(Index width) {
  const auto& [values, coordinates] = *parts.x;
  const double entries = values.table->entries_per_row();
  staged = (width > 1 || !verbatim) && !parts.indicators &&
           4 * static_cast<double>(shifted) <= entries &&
           entries * static_cast<double>(values.rows) >= 4 * static_cast<double>(values.cols);
  if (!staged) return;
  factors = coordinates.scale;
  Indices columns(dense.begin() + first_shifted, dense.begin() + first_shifted + shifted);
  for (Index& j : columns) factors[j -= Index{parts.intercept}] = 0;
  if (shifted > 0) filled = values.table->filled(columns);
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
    if (layout_.staged) {
      ArrayView::of(layout_.filled->col(slot - layout_.first_shifted))
          .pack(rows, &shift[j], &scale[j], panel_.col(slot), 0);
    } else {
      std::fill_n(panel_.col(slot), rows.count, -shift[j] * scale[j]);
    }
  }
  if (parts.targets != nullptr) parts.targets->pack(rows, panel_.col(slot), stride);
  entries_ = table.sparse();
  entries_.starts += rows.first;
  if (!layout_.verbatim && !layout_.staged) copy_entries();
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
  const auto slopes = coef.middleRows(Index{layout_.parts.intercept}, layout_.parts.x->values.cols);
  if (!layout_.staged) {
    for (Index c = 0; c < coef.cols(); ++c)
      add_product(entries_, rows_.count, slopes.col(c).data(), out.col(c).data());
    return;
  }
  if (coef.cols() == 0) return;
  if (staged_coef_.size() == 0) {
    staged_coef_ = staging_area(coef.cols(), slopes.rows());
    for_each_block({0, slopes.rows()}, staging_strip(coef.cols()), [&](RowRange part) {
      for (Index c = 0; c < slopes.cols(); ++c) {
        staged_coef_.row(c).segment(part.first, part.count) =
            layout_.factors.cwiseProduct(slopes.col(c)).segment(part.first, part.count);
      }
    });
  }
  if (coef.cols() == 1) return add_product(entries_, rows_.count, staged_coef_.data(), out.data());
  add_products(entries_, rows_.count, staged_coef_, out);
}

void SparseBlock::add_cross(const ConstMatrixRef& factors, MatrixRef out) {
  Matrix dense = Matrix::Zero(count_of(layout_.dense), factors.cols());
  kernel::add_cross(panel(), factors, dense);
  out(at(layout_.dense), kAll) += dense;
  auto sums = out.middleRows(Index{layout_.parts.intercept}, layout_.parts.x->values.cols);
  if (!layout_.staged) {
    for (Index c = 0; c < factors.cols(); ++c)
      add_transposed_product(entries_, rows_.count, factors.col(c).data(), sums.col(c).data());
    return;
  }
  if (!sums_out_) {
    sums_out_.emplace(sums);
    staged_sums_ = staging_area(factors.cols(), sums.rows());
  }
  if (factors.cols() == 1)
    return add_transposed_product(entries_, rows_.count, factors.data(), staged_sums_.data());
  add_transposed_products(entries_, rows_.count, factors, staged_sums_);
}

void SparseBlock::finish() {
  if (!sums_out_) return;
  MatrixRef& out = *sums_out_;
  for_each_block({0, out.rows()}, staging_strip(out.cols()), [&](RowRange part) {
    for (Index c = 0; c < out.cols(); ++c) {
      out.col(c).segment(part.first, part.count) +=
          layout_.factors.cwiseProduct(staged_sums_.row(c).transpose())
              .segment(part.first, part.count);
    }
  });
  sums_out_.reset();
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
