#include "lmfast/pass/first_pass.hpp"

#include "lmfast/data/labels.hpp"
#include "lmfast/family/gaussian.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {

FirstPass FirstPass::of(const Chunk& chunk, bool intercept, bool with_targets, bool with_gram) {
  const auto& [x, y, sample_weight, offset, trials, groups, factors] = chunk;
  require_room_for_gram(x, x.cols, true);
  const Weights weights(x.rows, sample_weight);
  const Response response = with_targets ? Gaussian::read({.y = y, .offset = offset}, weights)
                                         : Response{y.no_columns(), weights};
  const ArrayView& targets = response.y;
  FirstPass found{intercept,
                  x.rows,
                  weights.tally(),
                  weights.log_product(),
                  x.epsilons(),
                  Sketch::of(x, weights),
                  Sketch::of(targets, weights)};
  if (!with_gram) return found;
  const Standardized columns{x, Standardizer::guess(found.x, intercept)};
  const Standardized responses{targets, Standardizer::guess(found.y, intercept)};
  Matrix moments = linear_moments(intercept, columns, with_targets ? &responses : nullptr, weights);
  if (well_standardized(moments, intercept)) {
    found.gram = std::move(moments);
  } else if (!moments.allFinite()) {
    require_finite(x, "X");
    require_finite(targets, "y");
  }
  return found;
}

Standardizer FirstPass::coordinates() const {
  return Standardizer::guess(x, intercept).followed_by(Standardizer::guess(y, intercept));
}

void FirstPass::operator+=(FirstPass other) {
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
  const auto converted = [&](const Matrix& part, const Standardizer& from, double unit) {
    return Matrix(common.converted_gram(part, from) * (unit_scale(weights.most) / unit));
  };
  gram = converted(gram, own, own_unit) +
         converted(other.gram, other.coordinates(), unit_scale(other.weights.most));
  if (!well_standardized(gram, intercept)) gram.resize(0, 0);
}

void FirstPass::preload(const Chunk& data, const Vector& class_weights,
                        const Vector& group_weights) const {
  const auto& [x_view, y_view, sample_weight, offset, trials, groups, factors] = data;
  Source& source = *x_view.source();
  source.remember<tally_weights>(weights, sample_weight, std::string_view("sample_weight"), 1.0);
  const Weights all(rows, sample_weight);
  source.remember<sum_log_weights>(log_weights, sample_weight, all.scale());
  source.remember<class_totals>(class_weights * all.scale(), y_view, all, class_weights.size());
  source.remember<class_totals>(group_weights * all.scale(), groups, all, group_weights.size());
  source.remember<Sketch::of>(x, x_view, all);
  const bool with_targets = y.values.cols() > 0;
  const Response response = Gaussian::read({.y = y_view, .offset = offset}, all);
  if (with_targets) source.remember<Sketch::of>(y, response.y, all);
  if (gram.size() == 0) return;
  const Standardized columns{x_view, Standardizer::guess(x, intercept)};
  const Standardized targets{response.y, Standardizer::guess(y, intercept)};
  Matrix by_column(x_view.cols, 2);
  by_column << gram.row(0).segment(Index{intercept}, x_view.cols).transpose(),
      gram.diagonal().segment(Index{intercept}, x_view.cols);
  if (intercept) source.remember<column_moments>(by_column, InputDesign(false, columns), all);
  source.remember<linear_moments>(gram, intercept, columns, with_targets ? &targets : nullptr, all);
}

}  // namespace lmfast
