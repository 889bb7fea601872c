// Coordinate descent for many penalties at once, one in each SIMD lane.
//
// Along an elastic-net path the ridge keeps changing, so a factor of the support does not last. If
// the columns are nearly uncorrelated, a few dozen sweeps need none. And a sweep for many penalties
// is a product of matrices, which runs several times faster than one for each of them.
#pragma once

#include <optional>
#include <span>

#include "lmfast/solver/quadratic.hpp"

namespace lmfast {

// Minimises ½·xᵀ·A·x − bᵀ·x plus each strength times `unit`, for an A of this condition number.
// Returns a column for each, right to about 1e-12 of `size`, the norm of the response. Returns
// nothing as soon as it is clear that factoring would be quicker.
std::optional<Matrix> descend_in_lanes(const Matrix& a, const Vector& b, const ElasticNet& unit,
                                       std::span<const double> strengths, const Vector& start,
                                       double size, double condition);

}  // namespace lmfast
