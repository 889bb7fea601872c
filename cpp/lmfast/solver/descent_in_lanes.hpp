// Coordinate descent for many elastic nets on the same columns, one in each SIMD lane.
//
// A factor of the support serves only one target, and only until the ridge changes. If the columns
// are nearly uncorrelated, a few dozen sweeps need none. And a sweep for many problems is a product
// of matrices, which runs several times faster than a sweep for each.
#pragma once

#include "lmfast/solver/elastic_net.hpp"
#include "lmfast/solver/quadratic.hpp"

namespace lmfast {

// Problem k is to minimise ½·xᵀ·gram·x − crossₖᵀ·x plus strengthₖ times `unit`.
struct ElasticNets {
  Matrix gram;       // positive definite
  double condition;  // of `gram`, once that is equilibrated
  ElasticNet unit;
  Matrix cross;
  Vector strengths;
  Vector sizes;   // the norm of each response
  Matrix points;  // where each starts, and then its minimiser
};

// Solves the listed problems to about 1e-12 of their sizes. Returns false as soon as it is clear
// that factoring would be quicker.
bool descend_in_lanes(ElasticNets& nets, const Indices& among);

}  // namespace lmfast
