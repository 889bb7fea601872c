// The covariance of a fit's parameters, and what follows from it.
//
// It is held in factors and in working coordinates, as sigma²·root·S·Sᵀ·rootᵀ. Multiplied out in
// the given units it would cancel: with a timestamp, xᵀ·Σ·x has no correct digit.
#pragma once

#include "lmfast/data/standardizer.hpp"

namespace lmfast {

// What a covariance needs beyond that of the other slopes, if a factor among the columns of X was
// eliminated. Each level's effect is μ − meansᵀ·slopes, where μ is its score at its own means.
// Variances are in units of sigma².
struct LevelCovariance {
  Index first = 0;        // the column of X at which the factor's indicators begin
  bool reference = true;  // The first level has no column, and its effect is the intercept.
  Matrix means;           // of the other columns, in the given units; a column for each level
  Vector mean_errors;     // how far rounding may have moved each row of those
  Vector weights;         // of the levels
  Vector variances;       // of each μ, or NaN if it rests on one cluster or row
  Matrix cross;           // robust covariances of the whitened slopes with each μ, or empty
  // With clusters, each one's part in the error of each μ. A column has a cluster, a level and that
  // part, and they are in order.
  Matrix parts;
};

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

  // Two-way clusters subtract T·Tᵀ from S·Sᵀ. This has each T, side by side, or is empty.
  Matrix overlaps;

  // If this is set, all of the above is about the other columns of X alone.
  std::optional<LevelCovariance> levels;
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

// vᵀ·(AᵀA − BᵀB)⁻¹·v, or NaN if A shrinks some direction below `resolution`, or if the difference
// is not positive. B may have no rows.
double meat_distance(Matrix a, const Matrix& b, const Vector& v, double resolution);

// A combination has no robust error if lone directions give this share of its classical variance.
inline constexpr double kLoneShare = 1e-8;

}  // namespace lmfast
