#include "lmfast/data/derived_designs.hpp"

#include "lmfast/base/reduce.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {

SampledDesign::SampledDesign(const Design& whole, Index rows)
    : Design(std::min(round_up(rows, kRun), whole.rows()), whole.cols()), whole_(whole) {}

template <class Visit>
void SampledDesign::for_each_run(RowRange range, const Visit& visit) const {
  const auto skipped = static_cast<double>(whole_.rows() - rows());
  const auto runs = static_cast<double>(ceil_div(rows(), kRun));
  for (Index row = range.first; row < range.end();) {
    const Index run = row / kRun;
    const Index count = std::min((run + 1) * kRun, range.end()) - row;
    const auto gap =
        static_cast<Index>((static_cast<double>(run) + pseudo_random(run)) / runs * skipped);
    visit(RowRange{row + gap, count}, row - range.first);
    row += count;
  }
}

void SampledDesign::pack(RowRange range, MatrixRef out) const {
  // Hardware cannot foresee the jumps, so ask for every run before reading any.
  for_each_run(range, [&](RowRange run, Index) { whole_.lookahead(run).fetch_all(); });
  for_each_run(range, [&](RowRange run, Index offset) {
    whole_.pack(run, out.middleRows(offset, run.count));
  });
}

Matrix SampledDesign::gather(const ArrayView& values) const {
  Matrix sampled(rows(), values.cols);
  if (values.given()) {
    for_each_run({0, rows()},
                 [&](RowRange run, Index offset) { values.read(run, &sampled(offset, 0)); });
  }
  return sampled;
}

void IndicatorDesign::pack(RowRange range, MatrixRef out) const {
  source_.pack(range, out);
  for (auto column : out.colwise()) {
    for (double& value : std::span(column.data(), range.count)) value = indicator(value);
  }
}

void ColumnSubset::pack(RowRange range, MatrixRef out) const {
  const auto& [values, coordinates] = x_;
  // If the array is stored by rows, a few rows are read at a time, so that they stay in cache.
  const Index strip = std::abs(values.row_stride) > std::abs(values.col_stride) ? 16 : range.count;
  Indices sparse;
  Indices places;
  for_each_block(range, strip, [&](RowRange rows) {
    for (Index k = 0; k < cols(); ++k) {
      double* target = &out(rows.first - range.first, k);
      if (const Index j = columns_[k] - first_x_; j < 0) {
        std::fill_n(target, rows.count, 1.0);
      } else if (const ArrayView column = values.column(j); column.given()) {
        column.pack(rows, &coordinates.shift[j], &coordinates.scale[j], target, 0);
      } else if (rows.first == range.first) {
        sparse.push_back(j);
        places.push_back(k);
      }
    }
  });
  for (Index i = 0; i < range.count && !sparse.empty(); ++i) {
    values.table->for_each_of(range.first + i, sparse, [&](Index k, double value) {
      out(i, places[k]) = (value - coordinates.shift[sparse[k]]) * coordinates.scale[sparse[k]];
    });
  }
}

Matrix materialize(const Design& design) {
  Matrix all = allocate_matrix(design.rows(), design.cols());
  for_each_task(Partition(design.rows(), 64, static_cast<double>(30 * design.cols()) + 1),
                [&](RowRange rows) { design.pack(rows, all.middleRows(rows.first, rows.count)); });
  return all;
}

void ColumnSubset::serialize(Writer& out) const {
  out.construct<ColumnSubset>(first_x_ > 0, x_, columns_);
}

TransformedDesign::TransformedDesign(const Design& base, const Matrix& transform)
    : Design(base.rows(), transform.cols(), base.source()),
      base_(base),
      transform_(transform),
      origins_(cols()) {
  Indices mixed;
  for (Index k = 0; k < cols(); ++k) {
    if (transform.col(k).maxCoeff(&origins_[k]) == 1 &&
        (transform.col(k).array() != 0).count() == 1)
      continue;
    origins_[k] = base.cols() + count_of(mixed);
    mixed.push_back(k);
  }
  mixes_ = transform(kAll, at(mixed));
}

void TransformedDesign::pack(RowRange range, MatrixRef out) const {
  Panel<> both(range.count, base_.cols() + mixes_.cols());
  const PanelView<double> z = both.top(padded(range.count));
  base_.pack(range, columns(both.top(range.count), 0, base_.cols()));
  columns(z, 0, base_.cols()).bottomRows(z.rows() - range.count).setZero();
  kernel::multiply_triangular(columns(z, 0, base_.cols()), mixes_,
                              columns(z, base_.cols(), mixes_.cols()));
  for (Index k = 0; k < cols(); ++k)
    out.col(k).head(range.count) = z.col(origins_[k]).head(range.count);
}

void TransformedDesign::serialize(Writer& out) const {
  out.construct<TransformedDesign>(base_, transform_);
}

}  // namespace lmfast
