// The covariance of a fit's parameters, and what follows from it.
//
// It is held in factors and in working coordinates, as sigma²·root·S·Sᵀ·rootᵀ. Multiplied out in
// the given units it would cancel: with a timestamp, xᵀ·Σ·x has no correct digit.
#pragma once

#include "lmfast/data/standardizer.hpp"

namespace lmfast {

struct Covariance {
  Index clusters = 0;
  bool intercept = true;
  Standardizer coordinates;
  Matrix root;  // of the inverse Hessian, with the weights as given; a row for each parameter

  // Least squares has a sigma and a meat for each target.
  Vector sigmas;
  Matrix meats;  // each S, side by side; empty for the identity, which is the classical covariance
  double resolution = 1e-10;  // a robust error this far below the classical one is rounding

  // The combination c of one score's parameters is identified if |c·null| ≤ |c|·slack.
  Matrix null;
  Matrix slack;

  // Directions of one score's parameters whose robust variance is unknown: see lone_directions.hpp.
  Matrix lone;
};

// Results are in the given units, with the parameters of each score in turn. They are NaN for what
// the data cannot identify, and where any part of a robust variance vanishes by construction.
Vector standard_errors(const Covariance& covariance, Index target);
Matrix covariance_matrix(const Covariance& covariance, Index target);

Vector score_errors(const Covariance& covariance, Index target, const ArrayView& x);

// zᵀ·(ZᵀWZ)⁻¹·z for each row: its leverage for each unit of its weight.
Vector unit_leverages(const Covariance& covariance, const ArrayView& x);

// For each dependency, the parameters of one score that take part in it.
std::vector<Indices> dependencies(const Covariance& covariance);

// gapsᵀ·(Cᵀ·Σ·C)⁻¹·gaps, for a column of C for each hypothesis.
double wald_statistic(const Covariance& covariance, Index target, const Matrix& contrasts,
                      const Vector& gaps);

// vᵀ·(AᵀA)⁻¹·v, or NaN if A shrinks some direction below `resolution`.
double meat_distance(Matrix a, const Vector& v, double resolution);

}  // namespace lmfast
