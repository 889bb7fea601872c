#include "lmfast/model/survey.hpp"

#include "lmfast/data/labels.hpp"
#include "lmfast/model/columns/regressors.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {

Survey Survey::of(const Chunk& chunk, bool intercept, bool with_targets, bool with_gram) {
  const auto& [x, y, sample_weight, offset, trials, groups] = chunk;
  require_room_for_gram(x, x.cols, true);
  const Weights weights(x.rows, sample_weight);
  const ArrayView targets = with_targets ? y : y.no_columns();
  Survey survey{intercept,
                x.rows,
                weights.tally(),
                weights.log_product(),
                x.epsilons(),
                Sketch::of(x, weights),
                Sketch::of(targets, weights)};
  if (!with_gram) return survey;
  const Standardized columns{x, Standardizer::guess(survey.x, intercept)};
  const Standardized responses{targets, Standardizer::guess(survey.y, intercept)};
  Matrix moments =
      lmfast::gram(InputDesign(intercept, columns, with_targets ? &responses : nullptr), weights);
  if (well_standardized(moments, intercept)) {
    survey.gram = std::move(moments);
  } else if (!moments.allFinite()) {
    require_finite(x, "X");
    require_finite(targets, "y");
  }
  return survey;
}

Standardizer Survey::coordinates() const {
  return Standardizer::guess(x, intercept).followed_by(Standardizer::guess(y, intercept));
}

void Survey::operator+=(Survey other) {
  const Standardizer own = coordinates();
  const double own_unit = unit_scale(weights.most);
  rows += other.rows;
  weights += other.weights;
  log_weights += other.log_weights;
  epsilons = epsilons.cwiseMax(other.epsilons);
  x += other.x;
  y += other.y;
  if (gram.size() == 0 || other.gram.size() == 0) return gram.resize(0, 0);

  const Standardizer common = coordinates();
  const auto converted = [&](Matrix part, const Standardizer& from, double unit) {
    common.convert(part, from);
    part.transposeInPlace();
    common.convert(part, from);
    return Matrix(part * (unit_scale(weights.most) / unit));
  };
  gram = converted(gram, own, own_unit) +
         converted(other.gram, other.coordinates(), unit_scale(other.weights.most));
  symmetrize(gram);
  if (!well_standardized(gram, intercept)) gram.resize(0, 0);
}

void Survey::teach(const Chunk& data, const Vector& class_weights,
                   const Vector& group_weights) const {
  const auto& [x_view, y_view, sample_weight, offset, trials, groups] = data;
  Source& source = *x_view.source();
  source.remember<tally_weights>(weights, sample_weight, std::string_view("sample_weight"), 1.0);
  const Weights all(rows, sample_weight);
  source.remember<sum_log_weights>(log_weights, sample_weight, all.scale());
  source.remember<class_totals>(class_weights * all.scale(), y_view, all, class_weights.size());
  source.remember<class_totals>(group_weights * all.scale(), groups, all, group_weights.size());
  source.group_count = group_weights.size();
  source.remember<Sketch::of>(x, x_view, all);
  const bool with_targets = y.values.cols() > 0;
  if (with_targets) source.remember<Sketch::of>(y, y_view, all);
  if (gram.size() == 0) return;
  const Standardized columns{x_view, Standardizer::guess(x, intercept)};
  const Standardized targets{y_view, Standardizer::guess(y, intercept)};
  source.remember<lmfast::gram>(gram,
                                InputDesign(intercept, columns, with_targets ? &targets : nullptr),
                                all, Precision::float64);
}

}  // namespace lmfast
