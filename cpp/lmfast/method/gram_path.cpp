#include "lmfast/method/gram_path.hpp"

#include "lmfast/linalg/rank.hpp"
#include "lmfast/method/lasso_in_lanes.hpp"
#include "lmfast/method/ridge_inverses.hpp"
#include "lmfast/method/working_loss.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/plan.hpp"
#include "lmfast/solver/coordinate_descent.hpp"

namespace lmfast {
namespace {

// Follows the lasso's minimiser from one strength to another.
class LassoStrand {
 public:
  LassoStrand(const Matrix& moments, const WorkingPenalty& penalty)
      : moments_(moments),
        penalty_(penalty),
        size_(moments.cols() - 1),
        descent_(std::make_unique<DenseQuadratic>(copy_of(moments.topLeftCorner(size_, size_)))),
        point_(penalty(1).nearest(Vector::Zero(size_))) {}

  [[nodiscard]] Vector gradient() {
    Vector sum = -moments_.col(size_).head(size_);
    const Indices support = indices_where(size_, point_);
    add_columns(*descent_.model().hessian(), support, point_(at(support)), sum);
    return sum;
  }

  bool move_to(double strength) {
    const bool solved = descent_.minimize(point_, gradient(), penalty_(strength),
                                          std::sqrt(moments_(size_, size_)));
    point_ = descent_.point();
    return solved;
  }

  // The solution is not `converged` if its equations pass the condition number `limit`.
  Solution solve(double strength, double limit, bool intercept) {
    if (!move_to(strength) || (limit < kInfinity && descent_.condition() > limit))
      return {.converged = false};
    Solution found{.params = point_, .solver = Solver::coordinate_descent};
    settle_ties(descent_.ties(), point_, first_indices(size_), penalty_, intercept, found);
    return found;
  }

 private:
  const Matrix& moments_;
  const WorkingPenalty& penalty_;
  Index size_;
  CoordinateDescent descent_;
  Vector point_;
};

// A long path has two strands, which take the strengths in turn and can run side by side.
Solutions lasso_from_moments(const Problem& problem, const Matrix& moments,
                             const WorkingPenalty& penalty, PenaltyGrid& grid, double limit) {
  std::vector<LassoStrand> strands;
  const Index count = problem.size() >= kMinSizeForStrands && grid.size() >= 20 ? 2 : 1;
  strands.reserve(count);
  for (Index k = 0; k < count; ++k) strands.emplace_back(moments, penalty);
  if (!grid.chosen() && problem.penalty.l1 == 0) grid.choose_for_ridge(penalty, *problem.family);
  if (!grid.chosen()) {
    strands[0].move_to(kInfinity);
    grid.choose_for_lasso(penalty.zeroing_l1(strands[0].gradient()), problem);
  }
  std::optional<LassoInLanes> lanes;
  if (grid.size() >= kMinFitsToShare) lanes.emplace(problem, moments);
  if (lanes && lanes->condition() < limit / 10) limit = kInfinity;
  bool may_descend = limit == kInfinity && problem.penalty.l2 > 0 && !problem.penalty.bounded();
  Solutions solutions(grid.size());
  for (Index first = 0; first < grid.size(); first += count) {
    // The lanes work on all the columns, so they wait until a good part of those are in use.
    if (lanes && may_descend && first > 0 && 3 * solutions[first - 1].rank > problem.size() &&
        descends_in_lanes(lanes->centred_condition(), grid.size() - first)) {
      Solutions rest = lanes->path(penalty(1), std::span(grid.strengths()).subspan(first),
                                   solutions[first - 1].params);
      std::ranges::move(rest, solutions.begin() + first);
      for (Index k = 0; k < count_of(rest); ++k) grid.tick();
      if (!rest.empty()) break;
      may_descend = false;
    }
    const Index round = std::min(count, grid.size() - first);
    const auto solve = [&](Index k) {
      solutions[first + k] =
          strands[k].solve(grid.strengths()[first + k], limit, problem.intercept);
    };
    round > 1 ? parallel_for(round, solve) : solve(0);
    for (Index k = first; k < first + round; ++k) {
      if (!solutions[k].converged) return {solutions.begin(), solutions.begin() + k};
      grid.tick();
    }
  }
  return solutions;
}

Solutions ridge_from_moments(const Matrix& moments, const WorkingPenalty& penalty,
                             const PenaltyGrid& grid, double limit) {
  const Index size = moments.cols() - 1;
  const Matrix gram = moments.topLeftCorner(size, size);
  const Vector cross = moments.col(size).head(size);
  const ElasticNet unit = penalty(1);
  const RidgeInverses inverses(moments, unit);
  if (!inverses.identified()) return {};

  // In mixed units the factorisation blurs the small columns, which refinement repairs.
  const auto solve = [&](double l2) -> Solution {
    const Vector ridge = l2 * unit.ridge;
    const Vector norms = (gram.diagonal() + ridge).cwiseSqrt();
    const double condition =
        estimate_inverse_norm(norms, [&](Vector& v) { v = inverses.solve(v, l2); });
    Vector point = inverses.solve(cross, l2);
    for (int step = 0; step < 5 && condition <= limit; ++step) {
      const Vector delta = inverses.solve(cross - (gram * point) - ridge.cwiseProduct(point), l2);
      point += delta;
      if (norms.cwiseProduct(delta).norm() <=
          8 * kEpsilon * limit * norms.cwiseProduct(point).norm())
        return {.params = point, .solver = Solver::tridiagonal, .rank = size};
    }
    return {.converged = false};
  };
  Solutions solutions(grid.size());
  for_each_index(grid.size(), static_cast<double>(40 * gram.size()),
                 [&](Index k) { solutions[k] = solve(grid.strengths()[k]); });
  solutions.erase(std::ranges::find(solutions, false, &Solution::converged), solutions.end());
  for (Index k = 0; k < count_of(solutions); ++k) grid.tick();
  return solutions;
}

// vᵀ·moments·v for each direction v. Empty if any would cancel to worse than this relative error.
Vector squares_from(const Matrix& moments, const Matrix& directions, double error) {
  Vector squares = directions.cwiseProduct(product(moments, directions)).colwise().sum();
  const Vector terms = Matrix(directions.cwiseAbs2()).transpose() * Vector(moments.diagonal());
  return (8 * kEpsilon * terms.array() <= error * squares.array()).all() ? squares : Vector();
}

}  // namespace

GramPath::GramPath(const Problem& problem, const Splits& splits)
    : problem_(problem),
      x_(problem.x, problem.weights(), problem.intercept),
      y_(standardized_targets(problem)),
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

GramPath::GramPath(const GramPath& all, const Problem& own, Index target)
    : problem_(own),
      x_(all.x_),
      y_{own.family->y(), all.y_.coordinates.segment(target, 1)},
      moments_(x_.size() + 1, x_.size() + 1),
      verdict_(all.verdict_) {
  const Index size = x_.size();
  const auto cross = all.moments_.col(size + target).head(size);
  moments_ << all.moments_.topLeftCorner(size, size), cross, cross.transpose(),
      diagonal_entry(all.moments_, size + target);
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

std::optional<Solution> GramPath::solve_all_targets() const {
  const Index targets = y_.values.cols;
  if (problem_.penalty.l1 == 0 || problem_.penalty.bounded() || targets < kMinFitsToShare)
    return std::nullopt;
  const LassoInLanes lanes(problem_, moments_);
  if (!descends_in_lanes(lanes.centred_condition(), targets)) return std::nullopt;
  const MeasuredColumns columns(x_.columns(), moments_, x_.weights().total(), x_.intercept());
  return lanes.targets(WorkingPenalty(problem_, columns)(1), x_.columns().coordinates,
                       y_.coordinates);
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

// It stops short at the first strength whose equations pass the condition number `limit`.
Solutions GramPath::solve(const Matrix& moments, double total_weight, PenaltyGrid& grid,
                          double limit) const {
  // Give up if a column is so far from its shift in these rows that centring it would cancel.
  for (Index j = 1; x_.intercept() && j <= x_.size(); ++j) {
    if (grid.chosen() && square(moments(0, j)) > (1 - 1 / limit) * moments(0, 0) * moments(j, j))
      return {};
  }
  const MeasuredColumns columns(x_.columns(), moments, total_weight, x_.intercept());
  const WorkingPenalty penalty(problem_, columns, y_.coordinates.scale[0]);
  if (problem_.penalty.has_kinks()) {
    Solutions solutions = lasso_from_moments(problem_, moments, penalty, grid, limit);
    const auto tied = std::ranges::find_if(
        solutions, [](const Solution& found) { return !found.aliased.empty(); });
    if (tied != solutions.end() && hides_a_direction()) solutions.erase(tied, solutions.end());
    return solutions;
  }
  if (!grid.chosen()) grid.choose_for_ridge(penalty, *problem_.family);
  return ridge_from_moments(moments, penalty, grid, limit);
}

// Whether some columns that the Gram matrix takes for dependent are not.
bool GramPath::hides_a_direction() const {
  std::call_once(verdict_->reached, [&] {
    const auto gram = moments_.topLeftCorner(x_.size(), x_.size());
    Ties ties{suspected_dependence(cholesky(copy_of(gram)), gram).null};
    for (auto null : ties.directions.colwise()) {
      const double length = null.cwiseProduct(gram.diagonal().cwiseSqrt()).norm();
      null *= length > 0 ? 1 / length : 0;
    }
    verdict_->hidden =
        ties.directions.size() > 0 &&
        leaves_more_than_rounding(x_.design(), x_.weights(), ties.generic(), problem_.x);
  });
  return verdict_->hidden;
}

// The combinations of [1, X, y] that are each solution's residuals.
Matrix GramPath::residual_directions(const Solutions& solutions) const {
  Matrix directions = Matrix::Constant(x_.size() + 1, count_of(solutions), -1);
  if (!solutions.empty()) directions.topRows(x_.size()) = side_by_side(solutions);
  return directions;
}

}  // namespace lmfast
