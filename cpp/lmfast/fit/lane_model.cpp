#include "lmfast/fit/lane_model.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/pass/row_forms.hpp"
#include "lmfast/problem/plan.hpp"
#include "lmfast/problem/rank_revealing_factor.hpp"

namespace lmfast {

LaneModel::LaneModel(const Problem& whole, const Vector& column_epsilons)
    : intercept(whole.intercept),
      epsilons(Vector::Zero(whole.size())),
      standardize(whole.penalty.standardize) {
  const Penalty& penalty = whole.penalty;
  epsilons.tail(whole.x.cols) = column_epsilons;
  if (!penalty.any()) {
    if (solves_in_lanes(whole)) find_shared_dependencies(whole);
    return;
  }
  ridge = Vector::Zero(whole.size());
  ridge.tail(whole.x.cols).setConstant(penalty.l2 * whole.weights().scale());
  if (penalty.factors.size() > 0) ridge.tail(whole.x.cols).array() *= penalty.factors.array();
}

void LaneModel::find_shared_dependencies(const Problem& whole) {
  const Regressors x(whole);
  const InputDesign design = x.design();
  const Index size = x.size();
  Rounding rounding = x.rounding();
  rounding.epsilons = epsilons;
  const SampledDesign sample(design, (4 * size) + 128);
  const auto sampled = static_cast<double>(sample.rows());
  const auto of_sample = factor_gram(gram(sample, Weights(sample.rows())), rounding, sampled);
  if (of_sample && of_sample->full_rank()) return;
  const Matrix moments = gram(design, x.weights());
  if (!well_standardized(moments, intercept)) return;
  const RankRevealingFactor space =
      analyze_columns(design, x.weights(), moments, x.ridge(), rounding);
  if (space.full_rank()) return;

  // The rank rule holds for all the rows together, so each must be checked on its own too.
  NullSpace null = null_space_as_given(space, x);
  for (Index k = 0; intercept && k < null.vectors.cols(); ++k) {
    const double terms = rounding.origin.cwiseAbs().dot(space.null.col(k).cwiseAbs());
    const double error =
        space.null_errors(0, k) + rounding.origin.cwiseAbs().dot(space.null_errors.col(k));
    if (std::abs(null.vectors(0, k)) <= error + (16 * kEpsilon * terms)) null.vectors(0, k) = 0;
  }
  // One that holds only to the rounding of float32 would differ a little from fit to fit.
  Vector marks = Vector::Zero(design.rows());
  blank_rows_outside(InputDesign(intercept, whole.x), null.vectors,
                     16 * kEpsilon * null.vectors.cwiseAbs(), marks);
  for (Index i = 0; i < marks.size(); ++i) {
    if (std::isnan(marks[i]) && x.weights()[i] > 0) return;
  }
  dropped = space.dropped;
  involved = null.involved(0);
  Matrix shortest = Matrix::Identity(size, size);
  null.shorten(shortest, x.first_slope());
  shortening = shortest(at(involved), at(involved));
}

}  // namespace lmfast
