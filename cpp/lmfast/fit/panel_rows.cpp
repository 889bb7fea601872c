#include "lmfast/fit/panel_rows.hpp"

#include "lmfast/family/gaussian.hpp"
#include "lmfast/fit/absorbed.hpp"
#include "lmfast/fit/fit.hpp"

namespace lmfast {
namespace {

// The weights as given, with 0 for the rows whose scores this direction moves.
Matrix weights_of_still_rows(const ArrayView& weights, const ArrayView& x, const Factors& factors,
                             const Matrix& direction) {
  Matrix kept = scores_with_effects(x, factors, direction);
  for_each_task(Partition(x.rows, kMaxBlockRows, 10), [&](RowRange task) {
    auto own = kept.col(0).segment(task.first, task.count).array();
    own = (own.abs() <= kLeastMove).cast<double>();
    for (Index i = task.first; weights.given() && i < task.end(); ++i) kept(i) *= weights(i);
  });
  return kept;
}

}  // namespace

PanelRows::PanelRows(const Observations& data, const Factors& factors, std::string_view family_name,
                     RegressionOptions options)
    : data_(data),
      factors_(factors),
      family_name_(family_name),
      options_(std::move(options)),
      uniform_(!data.sample_weight.given() && data.x.source() == nullptr) {
  options_.intercept = false;
  check_shapes(data, true);
  require_rows(factors.codes, "absorb", data.x.rows);
  const Weights weights(data.x.rows, data.sample_weight);
  weights.require_positive();
  family = find_family(family_name).make(data, weights);
  cells = Cells::of(factors, *family);
}

PanelRows::PanelRows(const PanelRows& other, const Matrix& direction)
    : data_(other.data_),
      factors_(other.factors_),
      family_name_(other.family_name_),
      options_(other.options_) {
  keep_still_rows(data_.x, direction);
  if (family) cells = Cells::of(factors_, *family);
}

void PanelRows::remove_perfect_levels() {
  if (!cells.remove_perfect_levels()) return;
  if (!uniform_)
    return keep_still_rows(data_.x.no_columns(),
                           (cells.tallies.row(0).transpose() == 0).cast<double>());
  kept_.resize(cells.size());
  std::ranges::transform(cells.flags, kept_.begin(), [](auto flags) { return flags != 0; });
  reweigh({reinterpret_cast<const std::byte*>(kept_.data()), Scalar::uint8, cells.size(), 1, 1, 1});
}

void PanelRows::keep_still_rows(const ArrayView& x, const Matrix& direction) {
  weights_ = RowValues::of<weights_of_still_rows>(x.source(), x.rows, 1, data_.sample_weight, x,
                                                  factors_, direction);
  reweigh(weights_.view());
}

// The family is made afresh, since its constants are sums over the rows.
void PanelRows::reweigh(const ArrayView& weights) {
  data_.sample_weight = weights;
  const Weights kept(data_.x.rows, weights);
  family = kept.positive_rows() > 0 ? find_family(family_name_).make(data_, kept) : nullptr;
}

Fit PanelRows::fit(Index rank, Index rank_across_clusters, const SolverOptions& solver,
                   bool keeps_terms) const {
  RegressionOptions options = options_;
  options.covariance.absorbed = rank;
  options.covariance.absorbed_across_clusters = rank_across_clusters;
  const Problem plain = pose(data_.x, family, options);
  Effects effects(factors_, cells, !uniform_ || !family->is_least_squares());
  effects.keeps_terms = keeps_terms;
  return fit_model({plain.x, family, false, plain.penalty, plain.covariance, &effects}, solver);
}

Matrix PanelRows::separation_by_effects() const {
  Effects effects(factors_, cells, true);
  const Fit alone = fit_model({data_.x.no_columns(), family, false, {}, {}, &effects});
  if (!alone.separated) return {};
  Matrix direction = Matrix::Zero(data_.x.cols + factors_.levels(), 1);
  direction.bottomRows(factors_.levels()) = alone.direction;
  return direction;
}

Solution PanelRows::analyze_columns() const {
  if (count() == 0) return {.aliased = first_indices(data_.x.cols)};
  Effects effects(factors_, cells, true);
  const auto squares = std::make_shared<Gaussian>(Response{family->y(), family->weights()});
  Fit found = fit_model({data_.x, squares, false, {}, {}, &effects});
  return {.rank = found.rank, .aliased = std::move(found.aliased)};
}

Indices separating_columns(const PanelRows& all, const PanelRows& still, const Fit& fit,
                           const Problem& problem) {
  const Solution before = all.analyze_columns();
  const Solution after = still.analyze_columns();
  if (after.rank >= before.rank) return {};
  const MeasuredColumns x(problem.x, problem.weights(), true);
  const Vector sizes = fit.direction.col(0)
                           .head(problem.x.cols)
                           .cwiseAbs()
                           .cwiseProduct(x.spreads.cwiseQuotient(x.columns.coordinates.scale));
  Indices named = after.aliased;
  std::erase_if(named, [&](Index j) { return !problem.penalty.spares(j) || sizes[j] == 0; });
  if (named.empty()) return {};
  const double most = sizes(at(named)).maxCoeff();
  std::erase_if(named, [&](Index j) { return sizes[j] < most / 100; });
  return named;
}

void report_separation(Fit& fit, Indices columns, const Family& family) {
  fit.separation.columns = std::move(columns);
  if (family.edges() == Edges::classes) fit.separation.classes = {0, 1};
}

}  // namespace lmfast
