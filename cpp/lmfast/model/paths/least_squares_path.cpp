#include "lmfast/model/paths/least_squares_path.hpp"

#include <atomic>

#include "lmfast/loss/derivatives.hpp"
#include "lmfast/loss/squared_error.hpp"
#include "lmfast/model/columns/row_space.hpp"
#include "lmfast/model/iterative/matrix_free.hpp"
#include "lmfast/model/paths/moment_path.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

using Fits = std::vector<LeastSquaresFit>;

// Turns solutions in working coordinates into fits.
class PathReport {
 public:
  PathReport(const Standardizer& x, const MeasuredColumns& y, const Weights& weights,
             bool intercept)
      : x_(x), y_(y), weights_(weights), intercept_(intercept), report_(weights, intercept) {}

  LeastSquaresFit operator()(LassoSolution solution, double sse, LinearMethod method) const {
    const double scale = y_.columns.coordinates.scale[0];
    LeastSquaresFit fit{.params = x_.to_given(std::move(solution.params)) / scale,
                        .rank = solution.rank,
                        .aliased = std::move(solution.aliased),
                        .method = method,
                        .converged = solution.converged};
    if (intercept_) fit.params(0, 0) += y_.columns.coordinates.shift[0];
    report_.add(fit, sse, weights_.total() * square(y_.deviations[0]), scale);
    return fit;
  }

 private:
  const Standardizer& x_;
  const MeasuredColumns& y_;
  const Weights& weights_;
  bool intercept_;
  ResidualReport report_;
};

// The route for any shape and condition. It reads the rows for every penalty.
Fits fit_from_rows(const ArrayView& x, const ArrayView& y, const Weights& weights,
                   RegressionOptions options, PenaltyGrid& grid) {
  const MeasuredColumns columns(x, weights, options.intercept);
  const MeasuredColumns response(y, weights, options.intercept, "y");
  const WorkingPenalty penalty(columns, options, weights.scale(),
                               response.columns.coordinates.scale[0]);
  const SquaredError loss(response.columns, 0, weights);
  const double unit = response.deviations[0] > 0 ? response.deviations[0] : 1;
  Fits fits;
  if (grid.ridge()) {
    if (!grid.chosen()) grid.choose_for_ridge(penalty.ridge_range(weights.total()));
    options = with_ridge_units(options, columns);
    if (is_wide(x, options) && !is_huge(x)) {
      const RowSpace space(x, weights, options);
      RegressionOptions reduced = space.reduced(options);
      reduced.factors = std::exchange(reduced.ridge_units, {}).cwiseAbs2();
      fits = least_squares_path(space.coordinates(), y, weights, reduced, grid).fits;
      space.expand_all(fits);
      return fits;
    }
    Matrix previous;
    for (const Penalty strength : grid.penalties()) {
      options.l2 = strength.l2;
      std::optional<MatrixFreeFit> found;
      if (is_huge(x) && (fits.empty() || previous.size() > 0)) {
        const Regressors regressors(x, weights, options);
        const Matrix start = fits.empty() ? Matrix::Zero(regressors.size(), 1) : previous;
        found = fit_matrix_free(regressors, loss, start, 1e-10 * unit, {});
        previous = found ? found->params : Matrix();
        const PathReport report(regressors.columns().coordinates, response, weights,
                                options.intercept);
        if (found) {
          fits.push_back(
              report({.params = previous, .converged = found->converged, .rank = regressors.size()},
                     2 * std::max(found->loss, 0.0), LinearMethod::lbfgs));
        }
      }
      if (!found) fits.push_back(solve_least_squares(x, y, weights, options));
      grid.tick();
    }
    return fits;
  }

  Lasso lasso(columns.columns, options.intercept, loss, penalty,
              Matrix::Zero(Index{options.intercept} + x.cols, 1), {1e-10, unit});
  if (!grid.chosen()) grid.choose_for_lasso(lasso.zeroing_l1(), x, weights);
  const PathReport report(columns.columns.coordinates, response, weights, options.intercept);
  for (const Penalty strength : grid.penalties()) {
    LassoSolution solution = lasso.solve(strength);
    const double sse = 2 * solution.loss;
    fits.push_back(report(std::move(solution), sse, LinearMethod::coordinate_descent));
    grid.tick();
  }
  return fits;
}

// Refits one split from its rows, for the penalties that `losses` stands for.
bool validate_from_rows(const ArrayView& x, const ArrayView& y, const Weights& weights,
                        const RegressionOptions& options, PenaltyGrid grid, const Splits& splits,
                        Index split, Eigen::Ref<Vector> losses) {
  const DerivedWeights training = splits.weights_of(splits.training, split, weights);
  const DerivedWeights held_out = splits.weights_of(splits.held_out, split, weights);
  const Fits fits =
      least_squares_path(x, y, Weights(x.rows, training->values()), options, grid).fits;
  const Standardized columns = Standardized::as_given(x);
  const Standardized response = Standardized::as_given(y);
  losses = losses_at(InputDesign(options.intercept, columns), SquaredError(response, 0, *held_out),
                     side_by_side(fits)) *
           (2 / held_out->total());
  return std::ranges::all_of(fits, &LeastSquaresFit::converged);
}

// Reads X once, for the moments of each part. Their sums are the moments of every training and
// held-out set. Only what rounding would spoil goes back to the rows.
class MomentRoute {
 public:
  MomentRoute(const ArrayView& x, const ArrayView& y, const Weights& weights,
              const RegressionOptions& options, const Splits& splits)
      : x_(x, weights, {options.intercept}),
        y_{y, Standardizer::guess(y, weights, options.intercept)},
        options_(options),
        splits_(splits) {
    const auto take_parts = [&] {
      parts_ = grams_by_group(design(), weights, splits.parts, splits.part_count());
      moments_ = merged([](Index) { return 1.0; });
    };
    if (splits.count() > 0) take_parts();
    if (splits.count() > 0 && well_standardized(moments_, options.intercept)) return;
    moments_ = x_.settle_gram(&y_);
    if (splits.count() > 0) take_parts();
  }

  Fits fit(PenaltyGrid& grid) const {
    constexpr double kLimit = 1e6;  // leaves nine digits
    const Weights& weights = x_.weights();
    std::vector<LassoSolution> solutions = solve(moments_, weights.total(), grid, kLimit);
    const Matrix directions = residual_directions(solutions);
    Vector sse = squares_from(moments_, directions, 1e-10);
    if (sse.size() < directions.cols()) sse = images(design(), weights, directions).squares;

    const Indices y_columns = x_.intercept() ? Indices{0, x_.size()} : Indices{x_.size()};
    const MeasuredColumns response(y_, moments_(at(y_columns), at(y_columns)), weights.total(),
                                   x_.intercept());
    const PathReport report(x_.columns().coordinates, response, weights, x_.intercept());
    const auto method = grid.ridge() ? LinearMethod::tridiagonal : LinearMethod::coordinate_descent;
    Fits fits;
    for (Index k = 0; k < sse.size(); ++k)
      fits.push_back(report(std::move(solutions[k]), sse[k], method));
    if (count_of(fits) == grid.size()) return fits;
    PenaltyGrid rest = grid.from(count_of(fits));
    std::ranges::move(fit_from_rows(x_.columns().values, y_.values, weights, options_, rest),
                      std::back_inserter(fits));
    return fits;
  }

  // Returns how many of the first `losses` it could fill in.
  Index validate(PenaltyGrid grid, Index split, const Vector& part_weights,
                 Eigen::Ref<Vector> losses) const {
    constexpr double kLimit = 1e8;  // a loss is far less sensitive than coefficients are
    const auto training = [&](Index part) { return splits_.training(split, part); };
    const auto held_out = [&](Index part) { return splits_.held_out(split, part); };
    const Matrix directions = residual_directions(solve(
        merged(training), Splits::total(splits_.training, split, part_weights), grid, kLimit));
    Vector sse = squares_from(merged(held_out), directions, 1e-9);
    if (sse.size() < directions.cols()) {
      const DerivedWeights weights = splits_.weights_of(splits_.held_out, split, x_.weights());
      sse = images(design(), *weights, directions).squares;
    }
    const double scale = y_.coordinates.scale[0];
    losses.head(sse.size()) =
        sse / Splits::total(splits_.held_out, split, part_weights) / scale / scale;
    return sse.size();
  }

 private:
  [[nodiscard]] InputDesign design() const { return {x_.intercept(), x_.columns(), &y_}; }

  template <class Count>
  [[nodiscard]] Matrix merged(const Count& count) const {
    const Index cols = parts_.rows();
    Matrix sum = Matrix::Zero(cols, cols);
    for (Index part = 0; part < splits_.part_count(); ++part) {
      if (count(part) > 0) sum += count(part) * parts_.middleCols(part * cols, cols);
    }
    return sum;
  }

  std::vector<LassoSolution> solve(const Matrix& moments, double total_weight, PenaltyGrid& grid,
                                   double limit) const {
    // A column that is far from the middle of all the rows may have cancelled in some of them.
    for (Index j = 1; x_.intercept() && j <= x_.size(); ++j) {
      if (grid.chosen() && square(moments(0, j)) > (1 - 1 / limit) * moments(0, 0) * moments(j, j))
        return {};
    }
    const MeasuredColumns columns(x_.columns(), moments, total_weight, x_.intercept());
    const WorkingPenalty penalty(columns, options_, x_.weights().scale(), y_.coordinates.scale[0]);
    return solve_from_moments(moments, penalty, x_, total_weight, grid, limit);
  }

  // The combinations of [1, X, y] that are each solution's residuals.
  [[nodiscard]] Matrix residual_directions(const std::vector<LassoSolution>& solutions) const {
    Matrix directions = Matrix::Constant(x_.size() + 1, count_of(solutions), -1);
    if (!solutions.empty()) directions.topRows(x_.size()) = side_by_side(solutions);
    return directions;
  }

  // Empty if any would have cancelled to worse than this relative error.
  static Vector squares_from(const Matrix& moments, const Matrix& directions, double error) {
    Vector squares = directions.cwiseProduct(Matrix(moments * directions)).colwise().sum();
    const Vector terms = Matrix(directions.cwiseAbs2()).transpose() * Vector(moments.diagonal());
    return (8 * kEpsilon * terms.array() <= error * squares.array()).all() ? squares : Vector();
  }

  Regressors x_;
  Standardized y_;
  const RegressionOptions& options_;
  const Splits& splits_;
  Matrix parts_;  // their Gram matrices, side by side
  Matrix moments_;
};

// A Gram matrix costs about as much as a pass for every 20 columns, and a lasso that works from the
// rows makes a few passes for each penalty.
bool suits_moments(const ArrayView& x, const RegressionOptions& options, const PenaltyGrid& grid,
                   Index splits) {
  if (is_huge(x) || x.remote != nullptr) return !is_huge(x);
  const Index passes = (splits + 1) * (10 + grid.size());
  return grid.ridge() ? !is_wide(x, options)
                      : !is_wide(x) && x.cols <= std::min<Index>(20 * passes, 4000);
}

}  // namespace

Path<LeastSquaresFit> least_squares_path(const ArrayView& x, const ArrayView& y,
                                         const Weights& weights, const RegressionOptions& options,
                                         PenaltyGrid& grid, const Splits& splits) {
  constexpr Index kMostHeld = Index{1} << 26;  // values, in the parts' Gram matrices
  const bool by_parts = splits.part_count() * (x.cols + 2) * (x.cols + 2) <= kMostHeld;
  const Splits held = by_parts ? splits : Splits{};
  const Vector part_weights = splits.part_weights(weights);
  std::unique_ptr<MomentRoute> moments;
  if (suits_moments(x, options, grid, held.count()))
    moments = std::make_unique<MomentRoute>(x, y, weights, options, held);

  Path<LeastSquaresFit> path(
      moments ? moments->fit(grid) : fit_from_rows(x, y, weights, options, grid), splits,
      part_weights);
  for (const LeastSquaresFit& fit : path.fits) require_finite_params(fit);
  std::atomic<bool> converged = true;
  const bool merging = moments && by_parts;
  for_each_split(splits, x.cols * (merging ? x.cols / 16 : x.rows), [&](Index split) {
    auto losses = path.held_out_losses.col(split);
    const PenaltyGrid own = grid.times(splits.penalty_scale(split, part_weights));
    const Index done = merging ? moments->validate(own, split, part_weights, losses) : 0;
    if (done < grid.size() && !validate_from_rows(x, y, weights, options, own.from(done), splits,
                                                  split, losses.tail(grid.size() - done))) {
      converged = false;
    }
  });
  path.splits_converged = converged;
  return path;
}

}  // namespace lmfast
