#include "lmfast/model/first_guess.hpp"

#include "lmfast/pass/gram.hpp"
#include "lmfast/solver/quasi_newton.hpp"

namespace lmfast {
namespace {

Metric scaled(Metric metric, double factor) {
  metric.diagonal *= factor;
  metric.solve = [solve = std::move(metric.solve), factor](const Vector& v) { return Vector(solve(v) / factor); };
  return metric;
}

}  // namespace

Metric diagonal_metric(const Design& design, const Loss& loss, const Ridge& ridge, bool intercept,
                       bool from_sample) {
  const SampledDesign sample(design, from_sample ? std::max(design.rows() / 8, 8 * design.cols()) : design.rows());
  const Matrix sampled_weights = sample.gather(loss.weights().values());
  const Weights weights = loss.weights().part(sample.rows(), ArrayView::of(sampled_weights));
  const Matrix moments = column_moments(sample, weights) / weights.total();

  const Vector& classes = loss.class_weights();
  const double curvature = classes.prod() / classes.sum();
  Vector means = intercept ? Vector(moments.col(0)) : Vector::Zero(design.cols());
  means[0] = 0;
  const Vector variances = (moments.col(1) - means.cwiseAbs2()).cwiseMax(0);
  Vector diagonal = (curvature * variances) + ridge.diagonal;
  if (ridge.dense.size() > 0) diagonal += ridge.dense.diagonal();
  diagonal = (diagonal.array() > 0).select(diagonal, kInfinity);
  const auto solve = [means, diagonal](const Vector& v) {
    Vector x = (v - (v[0] * means)).cwiseQuotient(diagonal);
    x[0] -= means.dot(x);
    return x;
  };
  return {solve, diagonal.array().isFinite().select(diagonal, 0), 1};
}

std::optional<Guess> fit_sample(const Basis& basis, const Loss& loss, const Vector& start,
                                const std::optional<Metric>& metric) {
  // A Hessian from m rows, of which a share r are in the rarest class, is off by about √(p / m·r).
  constexpr double kRareRowsPerColumn = 15;
  const Design& design = basis.design();
  const Vector shares = loss.class_weights() / loss.weights().total();
  const auto rows = static_cast<double>(design.rows());
  const auto cols = static_cast<double>(design.cols());
  const double wanted = std::max({rows / 24, kRareRowsPerColumn * cols / shares.minCoeff(), 1000.0});
  if (!(wanted < rows / 4)) return std::nullopt;

  const SampledDesign sample(design, static_cast<Index>(wanted));
  const std::unique_ptr<Loss> sample_loss = loss.sampled(sample);
  const double part = sample_loss->weights().total() / loss.weights().total();
  if (!(sample_loss->class_weights().array() > 0.5 * part * loss.class_weights().array()).all()) return std::nullopt;

  // A level that is rare or absent here would be separated or singular. A prior worth one row
  // holds it, but never more than the column's own rows could.
  const double row_weight = loss.weights().total() / rows;
  const Ridge ridge{(part * basis.ridge().diagonal) + (0.25 * (part * basis.squares()).cwiseMin(row_weight)),
                    part * basis.ridge().dense};
  PenalizedLoss objective(sample, *sample_loss, ridge, true);
  const double noise = std::sqrt(cols / (wanted * shares.minCoeff()));
  QuasiNewtonOptions options;
  options.tolerance = noise / 5;
  options.max_iterations = 25;
  if (metric) options.metric = scaled(*metric, part);
  Vector point = minimize(objective, start, options).point;
  if (metric) return Guess{std::move(point), *metric};

  std::optional<Metric> hessian = objective.evaluate(point, true).hessian;
  if (!hessian) return std::nullopt;
  hessian->error += noise / 2;
  return Guess{std::move(point), scaled(std::move(*hessian), 1 / part)};
}

}  // namespace lmfast
