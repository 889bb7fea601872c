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

// Neighbouring dense columns, the first of which is column `first` of the table.
struct DenseRun {
  Index first;
  ArrayView values;
};

class Table {
 public:
  // `runs` are in order. All other columns are in `sparse`.
  Table(Index rows, Index cols, std::vector<DenseRun> runs, SparseRows sparse);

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
  SparseRows sparse_;
  Index dense_cols_ = 0;
  std::vector<ColumnMemory> contiguous_;
  std::map<Scalar, Indices> by_type_;
  mutable std::once_flag transposing_;
  mutable SparseStorage transposed_storage_;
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
