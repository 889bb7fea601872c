// A matrix that is not one strided array: dense columns that lie apart, as a data frame's do, and
// columns held as sparse rows. An ArrayView of it serves every pass.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "lmfast/array/array_view.hpp"
#include "lmfast/kernel/lookahead.hpp"

namespace lmfast {

// Compressed sparse rows, with the columns of each row rising. Empty if `starts` is null.
struct SparseRows {
  const std::int64_t* starts = nullptr;
  const std::int32_t* columns = nullptr;
  const double* values = nullptr;
};

struct SparseStorage {
  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> columns;
  std::vector<double> values;

  [[nodiscard]] SparseRows rows() const { return {starts.data(), columns.data(), values.data()}; }
};

// The product of row i with v. Four sums hide the latency of adding.
inline double sparse_dot(SparseRows x, Index i, const double* v) {
  std::array<double, 4> sums{};
  Index k = x.starts[i];
  for (; k + 3 < x.starts[i + 1]; k += 4)
    simd::unroll<4>([&](int u) { sums[u] += x.values[k + u] * v[x.columns[k + u]]; });
  for (; k < x.starts[i + 1]; ++k) sums[0] += x.values[k] * v[x.columns[k]];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Whether the arrays, with `stored` entries in all, are valid sparse rows of this shape.
bool is_canonical(const SparseRows& sparse, Index rows, Index cols, Index stored);

// Neighbouring dense columns, the first of which is column `first` of the table.
struct DenseRun {
  Index first;
  ArrayView values;
};

class Table {
 public:
  // `runs` are in order. All other columns are in `sparse`.
  Table(Index rows, Index cols, std::vector<DenseRun> runs, SparseRows sparse);
  Table(Index rows, Index cols, std::vector<DenseRun> runs, SparseStorage owned)
      : Table(rows, cols, std::move(runs), owned.rows()) {
    owned_ = std::move(owned);
  }

  [[nodiscard]] ArrayView view() const { return {.rows = rows_, .cols = cols_, .table = this}; }
  [[nodiscard]] const std::vector<DenseRun>& runs() const { return runs_; }
  [[nodiscard]] const SparseRows& sparse() const { return sparse_; }
  [[nodiscard]] Index dense_cols() const { return dense_cols_; }
  [[nodiscard]] double entries_per_row() const;

  // These list the dense columns that are contiguous in memory, and their indices by scalar type.
  [[nodiscard]] const std::vector<ColumnMemory>& contiguous() const { return contiguous_; }
  [[nodiscard]] const std::map<Scalar, Indices>& columns_by_type() const { return by_type_; }

  // Returns an empty view if the column is sparse.
  [[nodiscard]] ArrayView column(Index j) const;
  [[nodiscard]] double value(Index i, Index j) const;

  // Does what ArrayView::pack does, for a RowRange or a span of picked rows.
  template <class Rows>
  void pack(Rows rows, const double* shift, const double* scale, double* out, Index stride) const;

  [[nodiscard]] Lookahead lookahead(RowRange range) const { return {contiguous_, range}; }

  // Returns the transpose as a sparse copy, which is made on first use.
  [[nodiscard]] const Table& transposed() const;

  // Returns a dense copy of these sparse columns, which is kept until others are asked for.
  [[nodiscard]] std::shared_ptr<const Matrix> filled(const Indices& columns) const;

  // Returns a table of just these columns, which must rise. It copies the sparse ones.
  [[nodiscard]] std::unique_ptr<Table> select(const Indices& columns) const;

  // Calls visit(k, value) for each of the sparse `columns`, in one sweep if they rise.
  void for_each_of(Index i, const Indices& columns, const auto& visit) const {
    const Index end = sparse_.starts[i + 1];
    for (Index k = 0, entry = sparse_.starts[i]; k < count_of(columns); ++k) {
      if (k > 0 && columns[k] < columns[k - 1]) entry = sparse_.starts[i];
      while (entry < end && sparse_.columns[entry] < columns[k]) ++entry;
      visit(k, entry < end && sparse_.columns[entry] == columns[k] ? sparse_.values[entry] : 0);
    }
  }

  template <class Visit>
  void for_each_stored(Index i, const Visit& visit) const {
    for (const auto& [first, values] : runs_) {
      for (Index j = 0; j < values.cols; ++j) visit(first + j, values(i, j));
    }
    if (sparse_.starts == nullptr) return;
    for (Index k = sparse_.starts[i]; k < sparse_.starts[i + 1]; ++k)
      visit(Index{sparse_.columns[k]}, sparse_.values[k]);
  }

 private:
  Index rows_;
  Index cols_;
  std::vector<DenseRun> runs_;
  SparseStorage owned_;
  SparseRows sparse_;
  Index dense_cols_ = 0;
  std::vector<ColumnMemory> contiguous_;
  std::map<Scalar, Indices> by_type_;
  mutable std::mutex filling_;
  mutable Indices filled_columns_;
  mutable std::shared_ptr<const Matrix> filled_;
  mutable std::once_flag transposing_;
  mutable std::unique_ptr<Table> transposed_;
};

inline bool is_sparse(const ArrayView& x) {
  return x.table != nullptr && x.table->sparse().starts != nullptr;
}

// The most rows or columns that a fit forms a square matrix of. That takes 800 MB.
inline constexpr Index kMaxGramSize = 10000;

// Refuses a Gram matrix beyond kMaxGramSize, which sparse or chunked data can easily call for.
inline void require_room_for_gram(const ArrayView& x, Index size, bool in_chunks = false) {
  if (size <= kMaxGramSize) return;
  if (in_chunks) {
    throw InvalidInput("X has " + std::to_string(x.cols) +
                       " columns, counting the levels of any categories, and a fit in chunks is "
                       "limited to 10,000");
  }
  if (!is_sparse(x)) return;
  throw InvalidInput(
      "X has " + std::to_string(x.cols) +
      " columns, counting the levels of any categories, and only penalised regressions and naive "
      "Bayes can take over 10,000; pass l2 or l1, or leave out any column of identifiers");
}

}  // namespace lmfast
