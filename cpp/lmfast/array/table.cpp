#include "lmfast/array/table.hpp"

#include <algorithm>
#include <numeric>

namespace lmfast {
namespace {

Index size_of(RowRange rows) { return rows.count; }
Index size_of(std::span<const Index> rows) { return count_of(rows); }
Index row_at(RowRange rows, Index i) { return rows.first + i; }
Index row_at(std::span<const Index> rows, Index i) { return rows[i]; }

}  // namespace

Table::Table(Index rows, Index cols, std::vector<DenseRun> runs, SparseRows sparse)
    : rows_(rows), cols_(cols), runs_(std::move(runs)), sparse_(sparse) {
  for (const auto& [first, values] : runs_) {
    dense_cols_ += values.cols;
    for (Index j = 0; j < values.cols && values.row_stride == values.item_bytes(); ++j) {
      contiguous_.push_back({values.address(0, j), values.item_bytes()});
      by_type_[values.scalar].push_back(first + j);
    }
  }
}

double Table::entries_per_row() const {
  if (sparse_.starts == nullptr || rows_ == 0) return 0;
  return static_cast<double>(sparse_.starts[rows_]) / static_cast<double>(rows_);
}

ArrayView Table::column(Index j) const {
  const auto after = std::ranges::upper_bound(runs_, j, {}, &DenseRun::first);
  if (after == runs_.begin()) return {};
  const auto& [first, values] = *(after - 1);
  return j < first + values.cols ? values.column(j - first) : ArrayView{};
}

double Table::value(Index i, Index j) const {
  if (const ArrayView dense = column(j); dense.given()) return dense(i);
  const std::int32_t* end = sparse_.columns + sparse_.starts[i + 1];
  const std::int32_t* found = std::lower_bound(sparse_.columns + sparse_.starts[i], end, j);
  return found < end && *found == j ? sparse_.values[found - sparse_.columns] : 0;
}

template <class Rows>
void Table::pack(Rows rows, const double* shift, const double* scale, double* out,
                 Index stride) const {
  const Index count = size_of(rows);
  Index next = 0;
  const auto fill_zeros_until = [&](Index end) {
    for (; next < end; ++next)
      std::fill_n(out + (next * stride), count, (0 - shift[next]) * scale[next]);
  };
  for (const auto& [first, values] : runs_) {
    fill_zeros_until(first);
    values.pack(rows, shift + first, scale + first, out + (first * stride), stride);
    next += values.cols;
  }
  fill_zeros_until(cols_);
  for (Index i = 0; sparse_.starts != nullptr && i < count; ++i) {
    const Index row = row_at(rows, i);
    for (Index k = sparse_.starts[row]; k < sparse_.starts[row + 1]; ++k) {
      const Index j = sparse_.columns[k];
      out[i + (j * stride)] = (sparse_.values[k] - shift[j]) * scale[j];
    }
  }
}

template void Table::pack(RowRange, const double*, const double*, double*, Index) const;
template void Table::pack(std::span<const Index>, const double*, const double*, double*,
                          Index) const;

const Table& Table::transposed() const {
  std::call_once(transposing_, [&] {
    if (rows_ > std::numeric_limits<std::int32_t>::max())
      throw InvalidInput("this fit is limited to 2³¹ − 1 rows of sparse data");
    auto& [starts, columns, values] = transposed_storage_;
    starts.assign(cols_ + 1, 0);
    for (Index i = 0; i < rows_; ++i) for_each_stored(i, [&](Index j, double) { ++starts[j]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    columns.resize(starts.back());
    values.resize(starts.back());
    for (Index i = rows_ - 1; i >= 0; --i) {
      for_each_stored(i, [&](Index j, double value) {
        columns[--starts[j]] = static_cast<std::int32_t>(i);
        values[starts[j]] = value;
      });
    }
    transposed_ =
        std::make_unique<Table>(cols_, rows_, std::vector<DenseRun>(), transposed_storage_.rows());
  });
  return *transposed_;
}

}  // namespace lmfast
