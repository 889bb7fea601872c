// Scans of numeric labels that neither sort nor copy them.
#pragma once

#include <optional>

#include "lmfast/data/weights.hpp"

namespace lmfast {

// Returns the sorted labels, or nothing if there are very many or one is not exact and finite.
std::optional<std::vector<double>> distinct_labels(const ArrayView& y);

// The total weight of each class, for class indices y. With two classes, y may be a share.
Vector class_totals(const ArrayView& y, const Weights& weights, Index classes);

// Each row's weight, in the given units, times the factor of its class.
Matrix weights_by_class(const ArrayView& y, const Weights& weights, const Vector& factors);

// For whole numbers in int64 that lie close enough together to index an array, this returns the
// least of them, and for each number from there on whether it occurs.
std::optional<std::pair<std::int64_t, Eigen::ArrayX<std::uint8_t>>> occurring(
    std::span<const std::int64_t> values);

}  // namespace lmfast
