// Finding the two classes in numeric labels, without sorting or copying them.
#pragma once

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/array_view.hpp"

namespace lmfast {

// The smaller and the larger label, if every row holds one or the other.
inline std::optional<std::pair<double, double>> two_labels(const ArrayView& y) {
  Index change = y.rows - 1;  // from the end, which finds the change at once in sorted labels
  while (change > 0 && y(change) == y(0)) --change;
  if (change <= 0) return std::nullopt;
  const double low = std::min(y(0), y(change));
  const double high = std::max(y(0), y(change));
  if (!(low < high && std::max(-low, high) < 0x1p53)) return std::nullopt;

  constexpr Index kBlock = 1024;
  const double stray = reduce(Partition(y.rows, kBlock, 8), [&](RowRange task) {
    double distance = 0;
    Eigen::Array<double, kBlock, 1> buffer;
    for_each_block(task, kBlock, [&](RowRange rows) {
      y.read(rows, buffer.data());
      const auto labels = buffer.head(rows.count);
      distance += ((labels - low).abs().min((labels - high).abs()) + (0 * labels)).sum();
    });
    return distance;
  });
  return stray == 0 ? std::optional(std::pair(low, high)) : std::nullopt;
}

}  // namespace lmfast
