#include "lmfast/method/warm_start.hpp"

#include "lmfast/method/preconditioners.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/plan.hpp"
#include "lmfast/solver/quasi_newton.hpp"

namespace lmfast {
namespace {

constexpr double kMaxNoise = 0.35;

Preconditioner scaled(Preconditioner preconditioner, double factor) {
  preconditioner.diagonal *= factor;
  preconditioner.solve = [solve = std::move(preconditioner.solve), factor](const Vector& v) {
    return Vector(solve(v) / factor);
  };
  return preconditioner;
}

// The estimate and the Hessian of a sample are off by about this much, which is also the factor
// that each step with that Hessian leaves of the error.
double sampling_noise(const Design& design, const Family& family, double rows) {
  const double rarest = std::min(1.0, family.curvatures().minCoeff() / family.weights().total());
  return std::sqrt(static_cast<double>(design.cols()) / (rows * rarest));
}

// The sample size that makes the whole fit cheapest, counted in passes; or 0 for no sample.
Index rows_to_sample(const Design& design, const Family& family, double hessian_cost,
                     double tolerance) {
  const auto rows = static_cast<double>(design.rows());
  double best_rows = 0;
  double best_cost = kInfinity;
  for (const double part : {1.0 / 4, 1.0 / 6, 1.0 / 10, 1.0 / 16, 1.0 / 25, 1.0 / 50, 1.0 / 100}) {
    const double noise = sampling_noise(design, family, part * rows);
    if (part * rows < kMinRowsForStart || !(noise < kMaxNoise)) break;
    const double cost = (part * (8 + (1.5 * hessian_cost))) +
                        (std::log(std::max(tolerance, 1e-14)) / std::log(noise));
    if (cost < best_cost) std::tie(best_rows, best_cost) = std::pair(part * rows, cost);
  }
  return static_cast<Index>(best_rows);
}

struct SampleFit {
  const Reparameterization& basis;
  const Family& all;
  const Vector& start;
  const std::optional<Preconditioner>& given;
  // Each sample starts from the fit to a sample of itself.
  [[nodiscard]] std::optional<WarmStart> start_for(const Design& design, const Family& family,
                                                   double tolerance) const {
    const double hessian_cost = given ? 0 : PenalizedLoss(design, family, {}, true).hessian_cost();
    const SampledDesign sample(design, rows_to_sample(design, family, hessian_cost, tolerance));
    if (sample.rows() == 0) return std::nullopt;
    const std::unique_ptr<Family> sample_family = family.sampled(sample);
    const double weight = sample_family->weights().total();
    const double part = weight / family.weights().total();
    const bool typical =
        (sample_family->curvatures().array() > 0.5 * part * family.curvatures().array()).all();
    if (!typical) return std::nullopt;

    const double share = weight / all.weights().total();
    const Ridge ridge = steadying_ridge(basis.ridge(), basis.squares(), all, share);
    PenalizedLoss objective(sample, *sample_family, ridge, true);
    const double noise = sampling_noise(design, family, static_cast<double>(sample.rows()));
    QuasiNewtonOptions options{.tolerance = noise, .max_iterations = 25};
    std::optional<WarmStart> inner = start_for(sample, *sample_family, noise);
    if (given) options.preconditioner = scaled(*given, share);
    if (inner) options.preconditioner = std::move(inner->preconditioner);
    Vector point = minimize(objective, inner ? inner->point : start, options).point;
    if (given) {
      const bool intercept = basis.regressors().intercept();
      const auto better =
          family.edges() == Edges::zero
              ? diagonal_preconditioner_at(sample, *sample_family, ridge, intercept, point)
              : std::nullopt;
      return WarmStart{std::move(point),
                       better ? scaled(*better, 1 / part) : scaled(*given, share / part)};
    }

    Evaluation last = objective.evaluate(point, true);
    if (!last.hessian) return std::nullopt;
    const Vector step = last.hessian->solve(last.gradient);
    if (step.lpNorm<Eigen::Infinity>() < 1) point -= step;
    last.hessian->error += noise / 2;
    return WarmStart{std::move(point), scaled(std::move(*last.hessian), 1 / part)};
  }
};

// A source has no sample at hand, so one chunk serves. Returns empty if that is atypical or small.
Vector fit_one_chunk(const Design& design, const Family& family, const Ridge& ridge,
                     const Vector& start, const Vector& curvatures, double total_weight) {
  const double part = family.weights().total() / total_weight;
  if (!(family.curvatures().array() > 0.5 * part * curvatures.array()).all() ||
      !(sampling_noise(design, family, static_cast<double>(design.rows())) < kMaxNoise))
    return {};
  const Ridge own =
      steadying_ridge(ridge, column_moments(design, family.weights()).col(1) / part, family, part);
  PenalizedLoss objective(design, family, own, true);
  return minimize(objective, start, {.tolerance = 1e-3, .max_iterations = 25}).point;
}

}  // namespace

Ridge steadying_ridge(const Ridge& ridge, const Vector& squares, const Family& family,
                      double part) {
  const Weights& weights = family.weights();
  const double curvature =
      family.classifier() != nullptr ? 0.25 : family.curvatures()[0] / weights.total();
  return {(part * ridge.diagonal) + (curvature * (part * squares).cwiseMin(weights.mean())),
          part * ridge.dense};
}

std::optional<WarmStart> fit_sample(const Reparameterization& basis, const Family& family,
                                    const Vector& start,
                                    const std::optional<Preconditioner>& preconditioner,
                                    double tolerance) {
  if (Source* source = basis.design().source()) {
    Vector point = source->run_on_one<fit_one_chunk>(basis.design(), family, basis.ridge(), start,
                                                     family.curvatures(), family.weights().total());
    return point.size() > 0 ? std::optional(WarmStart{std::move(point), preconditioner})
                            : std::nullopt;
  }
  // A sample is packed densely, which would cost more than all the rows of a sparse design.
  if (2 * effective_cols(basis.design()) < static_cast<double>(basis.design().cols()))
    return std::nullopt;
  return SampleFit{basis, family, start, preconditioner}.start_for(basis.design(), family,
                                                                   tolerance);
}

}  // namespace lmfast
