// Lasso, elastic net and ridge paths for least squares.
#pragma once

#include "lmfast/model/least_squares.hpp"
#include "lmfast/model/paths/path.hpp"

namespace lmfast {

// `y` is one target, and options.l1 and options.l2 are not used. Held-out losses are mean squared
// errors.
Path<LeastSquaresFit> least_squares_path(const ArrayView& x, const ArrayView& y,
                                         const Weights& weights, const RegressionOptions& options,
                                         PenaltyGrid& grid, const Splits& splits = {});

}  // namespace lmfast
