#include "lmfast/array/table.hpp"

#include <algorithm>
#include <numeric>

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

Index size_of(RowRange rows) { return rows.count; }
Index size_of(std::span<const Index> rows) { return count_of(rows); }
Index row_at(RowRange rows, Index i) { return rows.first + i; }
Index row_at(std::span<const Index> rows, Index i) { return rows[i]; }

}  // namespace

// Columns may fall only where a row begins. Counting the falls lets the compiler use packets.
bool is_canonical(const SparseRows& sparse, Index rows, Index cols, Index stored) {
  const auto [starts, columns, values] = sparse;
  if (starts[0] != 0 || starts[rows] != stored || !std::is_sorted(starts, starts + rows + 1))
    return false;
  Index falls = 0;
  for (Index k = 1; k < stored; ++k) falls += Index{columns[k] <= columns[k - 1]};
  for (Index i = 0; i < rows; ++i) {
    const Index first = starts[i];
    if (first == starts[i + 1]) continue;
    if (columns[first] < 0 || columns[starts[i + 1] - 1] >= cols) return false;
    falls -= Index{first > 0 && columns[first] <= columns[first - 1]};
  }
  return falls == 0;
}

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

std::shared_ptr<const Matrix> Table::filled(const Indices& columns) const {
  const std::scoped_lock lock(filling_);
  if (filled_ && filled_columns_ == columns) return filled_;
  Matrix copy = allocate_matrix(rows_, count_of(columns));
  for_each_index(rows_, 20 * entries_per_row(), [&](Index i) {
    for_each_of(i, columns, [&](Index k, double value) { copy(i, k) = value; });
  });
  filled_columns_ = columns;
  return filled_ = std::make_shared<const Matrix>(std::move(copy));
}

std::unique_ptr<Table> Table::select(const Indices& columns) const {
  std::vector<std::int32_t> places(cols_, -1);
  std::vector<DenseRun> runs;
  for (Index k = 0; k < count_of(columns); ++k) {
    places[columns[k]] = static_cast<std::int32_t>(k);
    if (const ArrayView dense = column(columns[k]); dense.given()) runs.push_back({k, dense});
  }
  const auto [from, old_columns, old_values] = sparse_;
  SparseStorage kept{.starts = std::vector<std::int64_t>(rows_ + 1)};
  for_each_index(rows_, 10 * entries_per_row(), [&](Index i) {
    kept.starts[i + 1] = std::count_if(old_columns + from[i], old_columns + from[i + 1],
                                       [&](auto j) { return places[j] >= 0; });
  });
  std::partial_sum(kept.starts.begin(), kept.starts.end(), kept.starts.begin());
  kept.columns.resize(kept.starts.back());
  kept.values.resize(kept.starts.back());
  // Each entry is written, and then overwritten unless it is kept, which spares a branch.
  for_each_index(rows_, 20 * entries_per_row(), [&](Index i) {
    for (Index k = from[i], next = kept.starts[i], end = kept.starts[i + 1]; next < end; ++k) {
      const std::int32_t place = kept.columns[next] = places[old_columns[k]];
      kept.values[next] = old_values[k];
      next += Index{place >= 0};
    }
  });
  return std::make_unique<Table>(rows_, count_of(columns), std::move(runs), std::move(kept));
}

const Table& Table::transposed() const {
  std::call_once(transposing_, [&] {
    if (rows_ > std::numeric_limits<std::int32_t>::max())
      throw InvalidInput("this fit is limited to 2³¹ − 1 rows of sparse data");
    SparseStorage storage;
    auto& [starts, columns, values] = storage;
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
        std::make_unique<Table>(cols_, rows_, std::vector<DenseRun>(), std::move(storage));
  });
  return *transposed_;
}

}  // namespace lmfast
