#pragma once

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/weights.hpp"
#include "lmfast/kernel/panel.hpp"

namespace lmfast {

// Returns Σ w·terms(values…) over rows that are in memory, in working weights. `terms` takes a
// packet from each column, returns an array of packets, and costs about `cost` multiply-adds for
// each row. A row without weight adds nothing, unless its first value is not finite. An empty
// column is 0.
template <std::size_t Columns, class Terms>
Vector sum_over_rows(const Weights& weights, double cost,
                     const std::array<ArrayView, Columns>& columns, const Terms& terms) {
  using simd::Packet;
  using Packets = std::array<Packet, Columns>;
  using Sums = decltype(std::apply(terms, Packets{}));
  constexpr Index kBlock = 512;
  return reduce(Partition(columns[0].rows, kBlock, cost), [&](RowRange task) {
    Vector totals = Vector::Zero(std::tuple_size_v<Sums>);
    std::array<std::array<double, kBlock>, Columns> values{};
    std::array<double, kBlock> weight{};
    for_each_block(task, kBlock, [&](RowRange rows) {
      weights.read(rows, weight.data());
      for (std::size_t j = 0; j < Columns; ++j) {
        if (columns[j].given()) columns[j].read(rows, values[j].data());
      }
      Sums sums{};
      for (Index i = 0; i < rows.count; i += simd::kLanes) {
        const Packet w = simd::load(&weight[i]);
        Packets row{};
        for (std::size_t j = 0; j < Columns; ++j) row[j] = simd::load(&values[j][i]);
        const Sums own = std::apply(terms, row);
        for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += w * (w > 0 ? own[k] : row[0]);
      }
      for (Index k = 0; k < totals.size(); ++k) totals[k] += simd::sum(sums[k]);
    });
    return totals;
  });
}

}  // namespace lmfast
