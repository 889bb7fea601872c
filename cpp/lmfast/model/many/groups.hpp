// A separate fit for each group of rows.
#pragma once

#include "lmfast/model/likelihood.hpp"
#include "lmfast/model/many/many_fits.hpp"

namespace lmfast {

struct Grouping {
  std::span<const Index> rows;    // in the order of their groups; empty if that is their own order
  std::span<const Index> starts;  // of each group among them, and then their number

  [[nodiscard]] Index count() const { return count_of(starts) - 1; }
  [[nodiscard]] Index size(Index group) const { return starts[group + 1] - starts[group]; }

  // Calls visit(a RowRange or a span of rows) for `part` of the ordered rows.
  template <class Visit>
  auto with_rows(RowRange part, const Visit& visit) const {
    return rows.empty() ? visit(part) : visit(rows.subspan(part.first, part.count));
  }
};

void least_squares_by(const Observations& data, const Grouping& groups,
                      const RegressionOptions& options, const ManyFits& out);

// y is 0 or 1.
void logistic_by(const Observations& data, const Grouping& groups, const LikelihoodOptions& options,
                 const ManyFits& out);

}  // namespace lmfast
