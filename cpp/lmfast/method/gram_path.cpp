#include "lmfast/method/gram_path.hpp"

#include "lmfast/method/gram_solvers.hpp"
#include "lmfast/method/working_loss.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// vᵀ·moments·v for each direction v. Empty if any would cancel to worse than this relative error.
Vector squares_from(const Matrix& moments, const Matrix& directions, double error) {
  Vector squares = directions.cwiseProduct(Matrix(moments * directions)).colwise().sum();
  const Vector terms = Matrix(directions.cwiseAbs2()).transpose() * Vector(moments.diagonal());
  return (8 * kEpsilon * terms.array() <= error * squares.array()).all() ? squares : Vector();
}

}  // namespace

GramPath::GramPath(const Problem& problem, const Splits& splits)
    : problem_(problem),
      x_(problem.x, problem.weights(), problem.intercept),
      y_{problem.family->y(),
         Standardizer::guess(problem.family->y(), x_.weights(), x_.intercept())},
      splits_(splits) {
  const auto take_parts = [&] {
    parts_ = grams_by_group(design(), x_.weights(), splits.parts, splits.part_count());
    moments_ = merged([](Index) { return 1.0; });
  };
  if (splits.count() > 0) take_parts();
  if (splits.count() > 0 && well_standardized(moments_, problem.intercept)) return;
  moments_ = x_.settle_gram(&y_);
  if (splits.count() > 0) take_parts();
}

Solutions GramPath::solve(PenaltyGrid& grid) const {
  constexpr double kLimit = 1e6;  // This condition number leaves nine digits.
  const Weights& weights = x_.weights();
  Solutions solutions = solve(moments_, weights.total(), grid, kLimit);
  const Matrix directions = residual_directions(solutions);
  Vector sse = squares_from(moments_, directions, 1e-10);
  if (sse.size() < directions.cols()) sse = images(design(), weights, directions).squares;

  const Indices of_y = x_.intercept() ? Indices{0, x_.size()} : Indices{x_.size()};
  const WorkingLoss working(
      problem_, MeasuredColumns(y_, moments_(at(of_y), at(of_y)), weights.total(), x_.intercept()));
  for (Index k = 0; k < sse.size(); ++k) {
    solutions[k].loss = sse[k] / 2;
    solutions[k] = working.finish(std::move(solutions[k]), x_.columns().coordinates);
  }
  return solutions;
}

Vector GramPath::validate(PenaltyGrid grid, Index split, const Vector& part_weights) const {
  constexpr double kLimit = 1e8;  // A loss is far less sensitive than coefficients are.
  const auto training = [&](Index part) { return splits_.training(split, part); };
  const auto held_out = [&](Index part) { return splits_.held_out(split, part); };
  const Matrix directions = residual_directions(
      solve(merged(training), Splits::total(splits_.training, split, part_weights), grid, kLimit));
  Vector sse = squares_from(merged(held_out), directions, 1e-9);
  if (sse.size() < directions.cols()) {
    const DerivedWeights weights = splits_.weights_of(splits_.held_out, split, x_.weights());
    sse = images(design(), *weights, directions).squares;
  }
  const double scale = y_.coordinates.scale[0];
  return sse / Splits::total(splits_.held_out, split, part_weights) / scale / scale;
}

Matrix GramPath::merged(const std::function<double(Index part)>& count) const {
  const Index cols = parts_.rows();
  Matrix sum = Matrix::Zero(cols, cols);
  for (Index part = 0; part < splits_.part_count(); ++part) {
    if (count(part) > 0) sum += count(part) * parts_.middleCols(part * cols, cols);
  }
  return sum;
}

Solutions GramPath::solve(const Matrix& moments, double total_weight, PenaltyGrid& grid,
                          double limit) const {
  // A column that is far from the middle of all the rows may have cancelled in some of them.
  for (Index j = 1; x_.intercept() && j <= x_.size(); ++j) {
    if (grid.chosen() && square(moments(0, j)) > (1 - 1 / limit) * moments(0, 0) * moments(j, j))
      return {};
  }
  const MeasuredColumns columns(x_.columns(), moments, total_weight, x_.intercept());
  const WorkingPenalty penalty(problem_, columns, y_.coordinates.scale[0]);
  return solve_from_moments(problem_, moments, penalty, grid, limit);
}

// The combinations of [1, X, y] that are each solution's residuals.
Matrix GramPath::residual_directions(const Solutions& solutions) const {
  Matrix directions = Matrix::Constant(x_.size() + 1, count_of(solutions), -1);
  if (!solutions.empty()) directions.topRows(x_.size()) = side_by_side(solutions);
  return directions;
}

}  // namespace lmfast
