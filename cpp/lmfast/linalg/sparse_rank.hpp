#pragma once

#include <optional>

#include "lmfast/base/types.hpp"

namespace lmfast {

// The columns of a row, rising, each with its value.
using SparseRow = std::vector<std::pair<Index, double>>;

// Returns the rank of rows whose entries are about 1 at most, taking differences below 1e-9 for
// zero. So their singular values must have a gap there. Returns nothing if too large a dense matrix
// remains.
std::optional<Index> sparse_rank(std::vector<SparseRow> rows, Index cols);

}  // namespace lmfast
