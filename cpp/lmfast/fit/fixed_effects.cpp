#include "lmfast/fit/fixed_effects.hpp"

#include "lmfast/effects/connections.hpp"
#include "lmfast/family/gaussian.hpp"
#include "lmfast/fit/absorbed.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/solve.hpp"
#include "lmfast/inference/level_errors.hpp"
#include "lmfast/linalg/least_norm.hpp"
#include "lmfast/problem/plan.hpp"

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

// Some of the rows, with what is known of their levels.
class Sample : Uncopyable {
 public:
  Sample(const Observations& data, const Factors& factors, std::string_view name,
         RegressionOptions options)
      : data_(data), factors_(factors), name_(name), options_(std::move(options)) {
    options_.intercept = false;
    check_shapes(data, true);
    require_rows(factors.codes, "absorb", data.x.rows);
    const Weights weights(data_.x.rows, data_.sample_weight);
    weights.require_positive();
    family = find_family(name_).make(data_, weights);
    cells = Cells::of(factors, *family);
  }

  // The rows of another that this direction, of the slopes and the effects, does not move.
  Sample(const Sample& other, const Matrix& direction)
      : data_(other.data_), factors_(other.factors_), name_(other.name_), options_(other.options_) {
    keep_still_rows(data_.x, direction);
    if (family) cells = Cells::of(factors_, *family);
  }

  [[nodiscard]] Index rows() const { return family ? family->weights().positive_rows() : 0; }

  void remove_perfect_levels() {
    if (!cells.remove_perfect_levels()) return;
    const ArrayView& given = data_.sample_weight;
    if (data_.x.source() == nullptr) {  // Then each cell is a row.
      Matrix kept = allocate_matrix(cells.size(), 1);
      for (Index i = 0; i < cells.size(); ++i) kept(i) = cells.flags[i] != 0 ? 1 : 0;
      for (Index i = 0; given.given() && i < cells.size(); ++i) kept(i) *= given(i);
      return reweigh(RowValues(std::move(kept)));
    }
    keep_still_rows(data_.x.no_columns(), (cells.tallies.row(0).transpose() == 0).cast<double>());
  }

  // Fits these rows, whose effects have this rank. Parameters list the effects after the slopes.
  Fit fit(Index rank, Index rank_across_clusters, const SolverOptions& solver, bool keeps_terms) {
    RegressionOptions options = options_;
    options.covariance.absorbed = rank;
    options.covariance.absorbed_across_clusters = rank_across_clusters;
    const Problem plain = pose(data_.x, family, options);
    const bool equal_cells = family->is_least_squares() && uniform_ && data_.x.source() == nullptr;
    Effects effects(factors_, cells, !equal_cells);
    effects.keeps_terms = keeps_terms;
    return fit_model({plain.x, family, false, plain.penalty, plain.covariance, &effects}, solver);
  }

  // Returns a direction, with 0 for each slope, in which the effects alone seem to separate some
  // rows; or nothing.
  [[nodiscard]] Matrix separation_by_effects() const {
    Effects effects(factors_, cells, true);
    const Fit fit = fit_model({data_.x.no_columns(), family, false, {}, {}, &effects});
    if (!fit.separated) return {};
    Matrix direction = Matrix::Zero(data_.x.cols + factors_.levels(), 1);
    direction.bottomRows(factors_.levels()) = fit.direction;
    return direction;
  }

  // Gives the rank and the dependent columns of X in these rows, given the effects.
  [[nodiscard]] Solution analyze_columns() const {
    if (rows() == 0) return {.aliased = first_indices(data_.x.cols)};
    if (data_.x.cols == 0) return {};
    Effects effects(factors_, cells, true);
    const auto squares = std::make_shared<Gaussian>(Response{family->y(), family->weights()});
    return fit_model({data_.x, squares, false, {}, {}, &effects});
  }

  std::shared_ptr<const Family> family;  // null if no row is left
  Cells cells;

 private:
  void keep_still_rows(const ArrayView& x, const Matrix& direction) {
    reweigh(RowValues::of<weights_of_still_rows>(x.source(), x.rows, 1, data_.sample_weight, x,
                                                 factors_, direction));
  }

  void reweigh(RowValues weights) {
    family.reset();
    weights_ = std::move(weights);
    data_.sample_weight = weights_.view();
    const Weights kept(data_.x.rows, data_.sample_weight);
    if (kept.positive_rows() > 0) family = find_family(name_).make(data_, kept);
  }

  Observations data_;
  const Factors& factors_;
  std::string_view name_;
  RegressionOptions options_;
  RowValues weights_;
  bool uniform_ = !data_.sample_weight.given();  // but for the rows of removed levels
};

// If the rows that a direction moves are all that tell some free columns from the effects, those
// columns separate them. Returns those that the direction uses most.
Indices separating_columns(const Sample& all, const Sample& still, const Fit& fit,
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

void check_options(const RegressionOptions& options, const SolverOptions& solver) {
  const Errors errors = options.covariance.errors;
  if (errors == Errors::hc2 || errors == Errors::hc3) {
    throw InvalidInput(
        "HC2 and HC3 need each row's leverage, which absorbed effects do not give; use 'HC1'");
  }
  if (options.firth) throw InvalidInput("firth=True cannot be combined with absorbed effects");
  if (solver.solver > Solver::newton || solver.learning_rate)
    throw InvalidInput("absorbed effects are fitted by Newton's method, so solver must be 'auto'");
}

// An effect that is nested in the clusters costs their sums no degree of freedom.
Index rank_across_clusters(Connections& connections, Index rank, const Factors& factors,
                           const ArrayView& cluster, const Weights& weights) {
  if (!cluster.given()) return rank;
  const std::vector<bool> is_nested = nested_in_clusters(factors, cluster, weights);
  const Indices nested = indices_where(factors.count(), [&](Index f) { return is_nested[f]; });
  return nested.empty() ? rank : rank - connections.rank(nested) + 1;
}

// Moves the effects from the end of the parameters to their place among the columns.
void spell_out_levels(Fit& fit, Index first, Index levels, bool intercept) {
  const Index cols = fit.params.rows() - levels;
  const Index indicators = levels - Index{intercept};
  Matrix params(fit.params.rows(), fit.params.cols());
  Matrix effects = fit.params.bottomRows(indicators);
  if (intercept) effects.rowwise() -= params.row(0) = fit.params.row(cols);
  params.middleRows(Index{intercept}, first) = fit.params.topRows(first);
  params.middleRows(Index{intercept} + first, indicators) = effects;
  params.bottomRows(cols - first) = fit.params.middleRows(first, cols - first);
  fit.params = std::move(params);
  for (Indices* columns : {&fit.aliased, &fit.separation.columns}) {
    for (Index& j : *columns) j += j < first ? 0 : indicators;
  }
  fit.rank += levels;
  if (!fit.covariance || !fit.covariance->levels) return;
  fit.covariance->levels->first = first;
  fit.covariance->levels->reference = intercept;
  auto [vectors, errors] = LevelErrors(*fit.covariance).null_vectors();
  const NullSpace null{std::move(vectors), std::move(errors)};
  null.shorten(fit.params, Index{intercept});
  fit.aliased = null.involved(Index{intercept});
}

// Without effects, R² and the F test count the levels among the slopes. The robust F is left to a
// Wald test, since it takes a matrix with an entry for each pair of levels.
void count_levels_as_slopes(Fit& fit, const Problem& problem) {
  if (fit.targets.empty()) return;
  const MeasuredColumns y(problem.family->y(), problem.weights(), problem.intercept, "y");
  for (Index t = 0; t < count_of(fit.sums); ++t) {
    SumsOfSquares& sums = fit.sums[t];
    sums.total = problem.weights().total() *
                 square(y.spreads[t] * (sums.scale / y.columns.coordinates.scale[t]));
    sums.rank = fit.rank;
  }
  fit.robust_f.assign(problem.covariance.robust() ? fit.sums.size() : 0, kNaN);
  fit = Report(problem, {})(std::move(fit));
}

}  // namespace

FixedEffectsFit fit_fixed_effects(const Observations& data, const Factors& factors,
                                  std::string_view family, const RegressionOptions& options,
                                  const SolverOptions& solver) {
  check_options(options, solver);
  RegressionOptions wanted = options;
  const ArrayView& cluster = options.covariance.cluster;
  if (cluster.given() && options.covariance.errors == Errors::automatic)
    wanted.covariance.errors = Errors::hc1;
  auto sample = std::make_unique<Sample>(data, factors, family, wanted);
  const Index given_rows = sample->rows();
  std::vector<std::unique_ptr<Sample>> earlier;  // A later one's weights are made from theirs.
  for (SolverOptions how = solver;;) {
    if (sample->rows() > 0) sample->remove_perfect_levels();
    if (sample->rows() == 0) {
      throw InvalidInput(
          "no row remains: each is alone in one of its levels, or in a level whose y the effect "
          "fits perfectly");
    }
    Connections connections(sample->cells);
    const Index rank = connections.rank();
    const Index across =
        rank_across_clusters(connections, rank, factors, cluster, sample->family->weights());
    Fit fit = sample->fit(rank, across, how, false);
    if (fit.separated) {
      // Rows that the effects alone fit perfectly go first, since they can make a column look
      // guilty.
      const Matrix direction = sample->separation_by_effects();
      auto rest = direction.size() > 0 ? std::make_unique<Sample>(*sample, direction) : nullptr;
      if (rest && (rest->rows() == 0 || Connections(rest->cells).rank() < rank)) {
        earlier.push_back(std::exchange(sample, std::move(rest)));
        continue;
      }
      Indices columns = separating_columns(*sample, Sample(*sample, fit.direction), fit,
                                           pose(data.x, sample->family, wanted));
      how.provisional = columns.empty();  // Then the rows that moved are only far out.
      if (how.provisional) continue;
      report_separation(fit, std::move(columns), *sample->family);
    }

    Matrix effects = fit.params.bottomRows(factors.levels()).transpose();
    fit.params = Matrix(fit.params.topRows(data.x.cols));
    connections.normalize(effects);
    for (Index level = 0; level < factors.levels(); ++level) {
      if (sample->cells.cells_in(level) == 0) effects.col(level).setConstant(kNaN);
    }
    return {std::move(fit), std::move(effects), connections.marks(), rank,
            given_rows - sample->rows()};
  }
}

Fit fit_with_factor(const Observations& data, const Factors& factor, Index first,
                    std::string_view family, const RegressionOptions& options,
                    const SolverOptions& solver) {
  const Index levels = factor.levels();
  if (!is_sparse(data.x) || !eliminates_factor(data, levels, options, solver))
    return fit_model(pose(data, family, options), solver);
  const Index indicators = levels - Index{options.intercept};
  const Indices others =
      indices_where(data.x.cols, [&](Index j) { return j < first || j >= first + indicators; });
  const std::unique_ptr<Table> table = data.x.table->select(others);
  const Vector epsilons = data.x.epsilons()(at(others));
  std::vector<std::string> names;
  for (Index k = 0; data.x.names != nullptr && k < count_of(others); ++k)
    names.push_back(data.x.names[others[k]]);
  Observations rest = data;
  rest.x = table->view();
  rest.x.column_epsilons = epsilons.data();
  rest.x.names = names.empty() ? nullptr : names.data();

  // The covariance has the dependencies, which the least norm needs.
  RegressionOptions wanted{.covariance = options.covariance};
  if (!options.covariance.wanted()) wanted.covariance.errors = Errors::classical;
  Sample sample(rest, factor, family, wanted);
  if (sample.cells.levels_in_use(0) < levels) return fit_model(pose(data, family, options), solver);
  Fit fit = sample.fit(levels, levels, solver, true);
  Indices lost;
  if (fit.separated) {
    const Sample still(sample, fit.direction);
    lost = indices_where(levels,
                         [&](Index k) { return still.rows() > 0 && still.cells.cells_in(k) == 0; });
    Indices columns = separating_columns(sample, still, fit, pose(rest.x, sample.family, wanted));
    if (lost.empty() && columns.empty() && still.rows() > 0) {
      SolverOptions trusting = solver;
      trusting.provisional = true;
      fit = sample.fit(levels, levels, trusting, true);
    } else {
      report_separation(fit, std::move(columns), *sample.family);
    }
  }
  spell_out_levels(fit, first, levels, options.intercept);
  if (fit.separated) {
    // The first level has no column, so if it is lost, all the others must move.
    if (fit.separation.columns.empty() &&
        (lost.empty() || (options.intercept && lost == Indices{0})))
      lost = first_indices(levels);
    for (const Index level : lost) {
      if (level >= Index{options.intercept})
        fit.separation.columns.push_back(first + level - Index{options.intercept});
    }
    std::ranges::sort(fit.separation.columns);
  }
  if (!options.covariance.wanted()) {
    fit.covariance.reset();
    fit.errors = Errors::none;
  }
  const Problem whole{data.x, sample.family, options.intercept, {}, {fit.errors}};
  count_levels_as_slopes(fit, whole);
  if (!options.intercept && fit.targets.empty())
    fit.null_loss = Report(whole, fit_null_model(whole)).null_loss();
  return fit;
}

}  // namespace lmfast
