// Unpenalised least squares on a sparse X with more columns than rows.
//
// Independent rows are fitted exactly, so only those in a dependency have residuals. Equal rows are
// fitted by their mean, and any others by a factorisation of just those rows. The coefficients of
// least norm that give these fitted values are Xᵀ·u for X·Xᵀ·u = ŷ (Craig, 1955).
#include <unordered_map>

#include "lmfast/family/gaussian.hpp"
#include "lmfast/method/methods.hpp"
#include "lmfast/method/row_kernel.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/dual_reduction.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// The rows of positive weight, with equal ones merged.
struct DistinctRows {
  DistinctRows(const Problem& problem, const Matrix& y) : places(problem.x.rows, -1) {
    const Weights& all = problem.weights();
    const Table& x = *problem.x.table;
    const auto entries = [&](Index i) {
      std::vector<std::pair<Index, double>> found;
      x.for_each_stored(i, [&](Index j, double value) {
        if (value != 0) found.emplace_back(j, value);
      });
      return found;
    };
    std::unordered_map<double, Index> by_key;
    for (Index i = 0; i < problem.x.rows; ++i) {
      double key = 0;
      x.for_each_stored(i, [&](Index j, double value) { key += value * pseudo_random(j); });
      if (!std::isfinite(key)) require_finite(problem.x, "X");
      if (all[i] == 0) continue;
      const auto [known, fresh] = by_key.try_emplace(key, count_of(rows));
      places[i] =
          !fresh && entries(i) == entries(rows[known->second]) ? known->second : count_of(rows);
      if (places[i] == count_of(rows)) rows.push_back(i);
    }
    weights = Vector::Zero(count_of(rows));
    fitted = Matrix::Zero(count_of(rows), y.cols());
    for (Index i = 0; i < problem.x.rows; ++i) {
      if (places[i] < 0) continue;
      weights[places[i]] += all[i];
      fitted.row(places[i]) += (all[i] / weights[places[i]]) * (y.row(i) - fitted.row(places[i]));
    }
  }

  Indices rows;    // the first of each kind
  Indices places;  // of every row among those, or −1
  Vector weights;
  Matrix fitted;  // at first the mean of y
};

// Fits the `dependent` ones among the distinct rows. Returns how far their rank falls short of
// their number, or nothing if they are too many to factor.
std::optional<Index> fit_dependent_rows(const Problem& whole, const Indices& dependent,
                                        DistinctRows& distinct) {
  const auto for_each_entry = [&](Index k, const auto& visit) {
    whole.x.table->for_each_stored(distinct.rows[k], visit);
  };
  std::map<Index, std::int32_t> places;
  for (const Index k : dependent) for_each_entry(k, [&](Index j, double) { places[j]; });
  std::int32_t cols = 0;
  for (auto& [column, place] : places) place = cols++;
  if (std::min<Index>(cols, count_of(dependent)) > kMaxGramSize) return std::nullopt;
  SparseStorage entries{.starts = {0}};
  for (const Index k : dependent) {
    std::map<std::int32_t, double> row;
    for_each_entry(k, [&](Index j, double value) { row[places[j]] = value; });
    for (const auto& [column, value] : row) {
      entries.columns.push_back(column);
      entries.values.push_back(value);
    }
    entries.starts.push_back(count_of(entries.values));
  }

  const Table table(count_of(dependent), std::max(cols, 1), {}, std::move(entries));
  ArrayView x = table.view();
  const Vector epsilons = Vector::Constant(x.cols, whole.x.epsilons().maxCoeff());
  x.column_epsilons = epsilons.data();
  const Matrix y = distinct.fitted(at(dependent), kAll);
  const Vector weights = distinct.weights(at(dependent));
  const Response response{ArrayView::of(y), Weights(x.rows, ArrayView::of(weights))};
  const Problem part{x, std::make_shared<Gaussian>(response), whole.intercept};
  const auto dual = is_wide(x) ? std::make_unique<DualReduction>(part) : nullptr;
  const Problem reduced = dual ? dual->reduced(part) : part;
  const Solution found = solve_normal_equations(reduced);
  distinct.fitted(at(dependent), kAll) =
      scores(InputDesign(whole.intercept, reduced.x), found.params);
  return x.rows - found.rank;
}

std::vector<SumsOfSquares> sums_of_squares(const Problem& problem, const Matrix& y,
                                           const Vector& scales, const DistinctRows& distinct,
                                           Index rank) {
  const Weights& weights = problem.weights();
  std::vector<SumsOfSquares> all;
  for (Index t = 0; t < y.cols(); ++t) {
    const double mean =
        problem.intercept ? distinct.weights.dot(distinct.fitted.col(t)) / weights.total() : 0;
    SumsOfSquares& sums = all.emplace_back(SumsOfSquares{.scale = scales[t], .rank = rank});
    for (Index i = 0; i < y.rows(); ++i) {
      if (distinct.places[i] < 0) continue;
      sums.residual += weights[i] * square(y(i, t) - distinct.fitted(distinct.places[i], t));
      sums.total += weights[i] * square(y(i, t) - mean);
    }
  }
  return all;
}

}  // namespace

std::optional<Solution> solve_in_row_space(const Problem& problem, int max_iterations) {
  const ArrayView& x = problem.x;
  const Standardized targets =
      MeasuredColumns(problem.family->y(), problem.weights(), problem.intercept, "y").columns;
  const Matrix y = materialize(InputDesign(false, targets));
  DistinctRows distinct(problem, y);
  RowKernel kernel(*x.table, distinct.rows, problem.intercept);
  const InputDesign design(false, x);
  const auto rows = at(distinct.rows);

  // A column is aliased unless its axis lies in the row space, which is where a generic vector
  // equals its projection on that space. So the scores of one are solved for beside the targets.
  const Vector generic =
      Vector::NullaryExpr(x.cols, [](Index j) { return pseudo_random(-2 - j) - 0.5; });
  Matrix wanted(rows.size(), 1 + y.cols());
  wanted << scores(design, generic)(rows, kAll), distinct.fitted;
  const auto scaled = [&](const Matrix& values) {
    return kernel.centred(kernel.scales().asDiagonal() * values);
  };
  Index rank = rows.size();
  Indices dependent;
  Matrix u = kernel.solve_and_probe(scaled(wanted), max_iterations, dependent);
  if (!dependent.empty()) {
    const std::optional<Index> deficit = fit_dependent_rows(problem, dependent, distinct);
    if (!deficit) return std::nullopt;
    rank -= *deficit;
    wanted.rightCols(y.cols()) = distinct.fitted;
    u = kernel.solve(scaled(wanted), max_iterations);
  }
  if (u.size() == 0) return std::nullopt;

  Matrix multiples = Matrix::Zero(x.rows, u.cols());
  multiples(rows, kAll) = kernel.scales().asDiagonal() * kernel.centred(std::move(u));
  const Matrix slopes = cross(design, multiples);
  // The residuals that conjugate gradients carry along can drift from the true ones.
  const Matrix gaps = distinct.fitted - scores(design, slopes.rightCols(y.cols()))(rows, kAll);
  if (!(scaled(gaps).colwise().norm().array() <=
        1e-9 * scaled(distinct.fitted).colwise().norm().array())
           .all())
    return std::nullopt;

  const auto& [shift, scale] = targets.coordinates;
  Solution found{.params = Matrix(problem.size(), y.cols()),
                 .solver = Solver::conjugate_gradients,
                 .rank = rank};
  for (Index t = 0; t < y.cols(); ++t) {
    found.params.col(t).tail(x.cols) = slopes.col(1 + t) / scale[t];
    if (problem.intercept) found.params(0, t) = shift[t] + (gaps.col(t).mean() / scale[t]);
  }
  found.aliased =
      indices_where(x.cols, [&](Index j) { return std::abs(generic[j] - slopes(j, 0)) > 1e-8; });
  found.sums = sums_of_squares(problem, y, scale, distinct, rank);
  return found;
}

}  // namespace lmfast
