#pragma once

#include "lmfast/fit/many_fits.hpp"

namespace lmfast {

struct Grouping {
  std::span<const Index> rows;    // sorted by group; empty if the rows are in that order already
  std::span<const Index> starts;  // where each group begins, and lastly the number of rows

  [[nodiscard]] Index count() const { return count_of(starts) - 1; }
  [[nodiscard]] Index size(Index group) const { return starts[group + 1] - starts[group]; }

  // Calls visit(a RowRange or a span of rows) for `part` of the ordered rows.
  template <class Visit>
  auto with_rows(RowRange part, const Visit& visit) const {
    return rows.empty() ? visit(part) : visit(rows.subspan(part.first, part.count));
  }
};

// The family must have one score, and y one target. A group may be empty.
void fit_groups(const Problem& whole, const Grouping& groups, const ManyFits& out);

}  // namespace lmfast
