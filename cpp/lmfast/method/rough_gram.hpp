// A Gram matrix in float32, which costs half as much as one in float64.
#pragma once

#include "lmfast/problem/rank_revealing_factor.hpp"

namespace lmfast {

inline constexpr double kRoughGramError = 2 * kFloatEpsilon;

struct RoughGram {
  Matrix moments;  // of [1, X, Y], with the ridge
  RankRevealingFactor space;
};

// Returns nothing unless the columns are so well conditioned that refinement will converge quickly.
std::optional<RoughGram> rough_gram(Regressors& x, const Standardized& y);

}  // namespace lmfast
