#include "lmfast/pass/gram.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/kernel/products.hpp"
#include "lmfast/linalg/qr.hpp"

namespace lmfast {
namespace {

// Returns ZᵀWY, above a row with the diagonal of YᵀWY.
Matrix cross_and_squares(const Design& design, const Standardized& y, const Weights& weights) {
  const Index size = design.cols();
  const Index width = y.values.cols;
  const InputDesign targets(false, y);
  const auto add = [&](Block& block, Matrix& sum) {
    const RowRange rows = block.rows();
    PanelView<double> values = block.scratch(0, width);
    PanelView<double> w = block.scratch(1, 1);
    targets.pack(rows, values);
    values.bottomRows(values.rows() - rows.count).setZero();
    if (!weights.uniform()) weights.read(rows, w.data());
    for (Index t = 0; t < width; ++t) {
      auto column = values.col(t).array();
      if (weights.uniform()) {
        sum(size, t) += column.square().sum();
      } else {
        sum(size, t) += (w.col(0).array() * column * column).sum();
        column *= w.col(0).array();
      }
    }
    if (width > size) {  // Then Y is the more to wait for.
      block.lookahead() =
          targets.lookahead({rows.end(), std::min(rows.count, design.rows() - rows.end())});
      block.lookahead().spread_over(rows.count * size * width);
    }
    block.add_cross(values, sum.topRows(size));
  };
  return sum_over_blocks(design, {.products = 1, .width = width, .other_work = 8 * width},
                         zeros(size + 1, width), add);
}

// The same for targets that are stored by rows. Packets run along those rows, which spares
// transposing them, and so it is YᵀWZ that is summed.
template <class T>
Matrix cross_and_squares_by_rows(const Design& design, const Standardized& y,
                                 const Weights& weights) {
  using simd::kLanes;
  constexpr Index kDepth = 32;  // rows of Y at a time
  const Index size = design.cols();
  const Index width = y.values.cols;
  const Index whole = width / kLanes * kLanes;
  const double* shift = y.coordinates.shift.data();
  const double* scale = y.coordinates.scale.data();
  // Writes one row times its weight, and adds its weighted squares.
  const auto read = [=, values = y.values](Index row, double weight, double* out, double* squares) {
    const std::byte* source = values.address(row, 0);
    for (Index t = 0; t < whole; t += kLanes) {
      const simd::Packet value =
          (simd::load_as_double<T>(source + (t * sizeof(T))) - simd::load(shift + t)) *
          simd::load(scale + t);
      simd::store(out + t, weight * value);
      simd::store(squares + t, simd::multiply_add(weight * value, value, simd::load(squares + t)));
    }
    for (Index t = whole; t < width; ++t) {
      const double value = (values.get<T>(row, t) - shift[t]) * scale[t];
      out[t] = weight * value;
      squares[t] += out[t] * value;
    }
  };
  const BlockPlan plan(
      design, {.products = 1, .width = width, .needs_panel = true, .other_work = 8 * width});
  const Matrix total = reduce(plan.partition(), [&](RowRange task) {
    Matrix sum = Matrix::Zero(padded(width), size + 1);
    Panel<> values(width, kDepth);
    values.zero_padded(width);
    Block block(plan);
    block.for_each(task, [&] {
      for_each_block({0, block.rows().count}, kDepth, [&](RowRange part) {
        for (Index i = 0; i < part.count; ++i) {
          const Index row = block.rows().first + part.first + i;
          read(row, weights[row], values.col(i), &sum(0, size));
        }
        const Index next = block.rows().first + part.end();
        Lookahead ahead = lookahead_of(y.values, {next, std::min(kDepth, task.end() - next)});
        ahead.spread_over(part.count * size * width);
        kernel::add_product(values.top(padded(width)).leftCols(part.count),
                            block.panel().middleRows(part.first, part.count), sum.leftCols(size),
                            ahead);
      });
    });
    return sum;
  });
  return total.topRows(width).transpose();
}

}  // namespace

// Going by strips keeps the rows that are read in cache.
void symmetrize(MatrixRef a) {
  constexpr Index kStrip = 16;
  const Index size = a.cols();
  for_each_task(Partition(size, kStrip, static_cast<double>(8 * size)), [&](RowRange task) {
    for_each_block(task, kStrip, [&](RowRange strip) {
      for (Index i = strip.first + 1; i < size; ++i) {
        for (Index j = strip.first; j < std::min(i, strip.end()); ++j) a(i, j) = a(j, i);
      }
    });
  });
}

Matrix gram(const Design& design, const Weights& weights, Precision precision) {
  if (Source* source = design.source()) return source->run<gram>(design, weights, precision);
  const bool scaled = !weights.uniform() || precision == Precision::float32;
  const auto add = [&](Block& block, Matrix& sum) {
    double* roots = scaled ? block.scratch(0, 1).data() : nullptr;
    if (scaled) weights.read_roots(block.rows(), roots);
    block.add_gram(roots, sum);
  };
  Matrix total = sum_over_blocks(design, {.grams = 1, .precision = precision},
                                 zeros(design.cols(), design.cols()), add);
  symmetrize(total);
  return total;
}

Matrix linear_moments(bool intercept, const Standardized& x, const Standardized* y,
                      const Weights& weights) {
  if (Source* source = x.values.source())
    return source->run<linear_moments>(intercept, x, y, weights);
  const Index targets = y != nullptr ? y->values.cols : 0;
  if (targets <= kMaxUnfoldedTargets) return gram(InputDesign(intercept, x, y), weights);

  if (y->values.table != nullptr) {
    const Matrix dense = materialize(InputDesign(false, y->values));
    const Standardized copy{ArrayView::of(dense), y->coordinates};
    return linear_moments(intercept, x, &copy, weights);
  }

  // A slab of targets stays in cache, and is wide enough to repay packing X again.
  constexpr Index kMaxSlab = 240;
  const InputDesign design(intercept, x);
  const Index size = design.cols();
  const Index slabs = ceil_div(targets, kMaxSlab);
  Matrix moments = allocate_matrix(size + 1, size + targets);
  moments.topLeftCorner(size, size) = gram(design, weights);
  // Beside the products of many columns, transposing the targets costs nothing.
  const bool along_rows =
      y->values.col_stride == y->values.item_bytes() && !is_sparse(x.values) && size <= 128;
  const auto take = [&](Index slab) {
    const Index first = slab * targets / slabs;
    const Index count = ((slab + 1) * targets / slabs) - first;
    const Standardized some{y->values.middle_columns(first, count),
                            y->coordinates.segment(first, count)};
    const auto by_rows = [&]<class T>(T) {
      return cross_and_squares_by_rows<T>(design, some, weights);
    };
    moments.middleCols(size + first, count) =
        along_rows ? some.values.with_type(by_rows) : cross_and_squares(design, some, weights);
  };
  const Index together = slabs >= 4 * Index{execution().thread_count()} ? slabs : 0;
  parallel_for(together, take);
  for (Index slab = together; slab < slabs; ++slab) take(slab);
  moments.row(size).head(size) = moments.col(size).head(size);
  return moments;
}

// Each group's rows wait until they fill a block, so the data are still read in order.
Matrix grams_by_group(const Design& design, const Weights& weights, const ArrayView& groups,
                      Index count) {
  if (Source* source = design.source())
    return source->run<grams_by_group>(design, weights, groups, count);
  const Index cols = design.cols();
  const BlockPlan plan(design, {.grams = 1, .other_sums = (count - 1) * cols * cols});
  Matrix total = reduce(plan.partition(), [&](RowRange task) {
    Matrix sums = Matrix::Zero(cols, count * cols);
    Panel<> panel(plan.block_rows(), cols);
    Vector roots = Vector::Zero(plan.block_rows());
    std::vector<Indices> waiting(count);
    const auto flush = [&](Index group) {
      Indices& rows = waiting[group];
      design.pack_picked(rows, panel.top(count_of(rows)));
      const PanelView<double> block = panel.zero_padded(count_of(rows));
      if (!weights.uniform()) {
        for (Index i = 0; i < count_of(rows); ++i) roots[i] = std::sqrt(weights[rows[i]]);
        kernel::scale_rows(block, roots.data(), block);
      }
      kernel::add_gram(block, sums.middleCols(group * cols, cols));
      rows.clear();
    };
    for (Index row = task.first; row < task.end(); ++row) {
      const auto group = static_cast<Index>(groups(row));
      waiting[group].push_back(row);
      if (count_of(waiting[group]) == plan.block_rows()) flush(group);
    }
    for (Index group = 0; group < count; ++group) {
      if (!waiting[group].empty()) flush(group);
    }
    return sums;
  });
  for (Index group = 0; group < count; ++group) symmetrize(total.middleCols(group * cols, cols));
  return total;
}

Matrix column_moments(const Design& design, const Weights& weights) {
  if (Source* source = design.source()) return source->run<column_moments>(design, weights);
  const auto add = [&](Block& block, Matrix& sum) {
    PanelView<double> w = block.scratch(0, 1);
    weights.read(block.rows(), w.data());
    block.add_cross(w, sum.col(0));
    block.square_values();
    block.add_cross(w, sum.col(1));
  };
  return sum_over_blocks(design, {.products = 2, .squares = true}, zeros(design.cols(), 2), add);
}

// This is TSQR (Demmel, Grigori, Hoemmen and Langou, 2012). Blocks merge into tasks and tasks into
// the total, so rounding grows as the fourth root of n.
Matrix folded_factor(const Design& design, const Weights& weights, Index rows) {
  if (Source* source = design.source())
    return source->run<folded_factor, append_rows>(design, weights, rows);
  const auto add = [&](Block& block, Matrix& triangle) {
    PanelView<double> roots = block.scratch(0, 1);
    weights.read_roots(block.rows(), roots.data());
    kernel::scale_rows(block.panel(), roots.data(), block.panel());
    append_rows(triangle, block.panel().topRows(block.rows().count));
    poll_for_cancellation();
  };
  const Workload workload = rows < design.cols()
                                ? Workload{.products = 2, .width = rows, .needs_panel = true}
                                : Workload{.grams = 1, .needs_panel = true};
  return sum_over_blocks(design, workload, zeros(rows, design.cols()), add, append_rows);
}

Matrix triangular_factor(const Design& design, const Weights& weights) {
  return folded_factor(design, weights, design.cols());
}

Images images(const Design& design, const Weights& weights, const Matrix& directions) {
  if (Source* source = design.source()) return source->run<images>(design, weights, directions);
  const Index width = directions.cols();
  const auto zero = [&] { return Images{Matrix::Zero(design.cols(), width), Vector::Zero(width)}; };
  return sum_over_blocks(
      design, {.products = 2, .width = width}, zero, [&](Block& block, Images& sum) {
        PanelView<double> e = block.scores(directions);
        PanelView<double> w = block.scratch(1, 1);
        weights.read(block.rows(), w.data());
        for (Index k = 0; k < width; ++k) {
          sum.squares[k] += (w.col(0).array() * e.col(k).array() * e.col(k).array()).sum();
          e.col(k).array() *= w.col(0).array();
        }
        block.add_cross(e, sum.cross);
      });
}

Matrix cross(const Design& design, const Matrix& values) {
  const Index width = values.cols();
  const auto add = [&](Block& block, Matrix& sum) {
    const auto [first, count] = block.rows();
    PanelView<double> part = block.scratch(0, width);
    part.topRows(count) = values.middleRows(first, count);
    part.bottomRows(part.rows() - count).setZero();
    block.add_cross(part, sum);
  };
  return sum_over_blocks(design, {.products = 1, .width = width}, zeros(design.cols(), width), add);
}

Matrix scores(const Design& design, const ConstMatrixRef& coef) {
  Matrix all(design.rows(), coef.cols());
  visit_blocks(design, {.products = 1, .width = coef.cols()}, [&](Block& block) {
    const auto [first, count] = block.rows();
    all.middleRows(first, count) = block.scores(coef).topRows(count);
  });
  return all;
}

}  // namespace lmfast
