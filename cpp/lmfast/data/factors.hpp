// Factors that give each row a level, as absorbed effects and clusters do.
#pragma once

#include <tuple>

#include "lmfast/array/array_view.hpp"

namespace lmfast {

using Code = std::int32_t;
using Codes = Eigen::MatrixX<Code>;  // a column for each row, with its level of each factor

inline constexpr Code kNone = -1;  // in place of a level, a cluster or a cell

// Writes `first` plus each of these rows' codes, `stride` places apart.
inline void read_codes(const ArrayView& column, RowRange rows, Index first, Code* out,
                       Index stride = 1) {
  column.with_type([&, values = column]<class T>(T) {
    for (Index i = 0; i < rows.count; ++i) {
      T code;
      std::memcpy(static_cast<void*>(&code), values.address(rows.first + i, 0), sizeof code);
      out[i * stride] = static_cast<Code>(first + static_cast<Index>(code));
    }
  });
}

// The levels of all the factors are numbered in one sequence. Some may have no rows.
struct Factors {
  ArrayView codes;  // a column for each factor, in which its levels count from 0
  Indices starts;   // the number of each factor's first level, and lastly the number of levels

  [[nodiscard]] Index count() const { return codes.cols; }
  [[nodiscard]] Index levels() const { return starts.back(); }

  // Writes the rows' levels into the columns of a Codes, from `out` on.
  void read(RowRange rows, Code* out) const {
    for (Index f = 0; f < count(); ++f)
      read_codes(codes.column(f), rows, starts[f], out + f, count());
  }

  static auto members(auto& self) { return std::tie(self.codes, self.starts); }
};

}  // namespace lmfast
