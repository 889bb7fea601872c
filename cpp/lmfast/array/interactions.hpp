// The columns of a model's factors, and of their products with each other and with numbers. Most
// of their values are zero, so they are written straight into sparse rows.
#pragma once

#include "lmfast/array/table.hpp"

namespace lmfast {

// One operand of an interaction: either numeric columns or a factor.
struct InteractionPart {
  ArrayView values;      // the numbers; or the int64 code of each row's level
  SparseRows contrasts;  // for a factor, the row of columns that each code stands for
  Index cols = 0;
};

// Every product of one column from each part: their row-wise Kronecker product. It starts at column
// `first` of the table, and the columns of the first part change fastest.
struct Interaction {
  Index first = 0;
  std::vector<InteractionPart> parts;
};

// Sparse rows whose storage, unlike SparseStorage, is not zeroed first: that would double the time.
struct InteractionRows {
  Eigen::VectorX<std::int64_t> starts;
  Eigen::VectorX<std::int32_t> columns;
  Vector values;

  [[nodiscard]] SparseRows rows() const { return {starts.data(), columns.data(), values.data()}; }
};

// The interactions must be in the order of their columns.
InteractionRows sparse_columns(Index rows, const std::vector<Interaction>& interactions);

}  // namespace lmfast
