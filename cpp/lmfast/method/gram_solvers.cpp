#include "lmfast/method/gram_solvers.hpp"

#include "lmfast/base/reduce.hpp"
#include "lmfast/linalg/tridiagonal.hpp"
#include "lmfast/method/lasso.hpp"
#include "lmfast/solver/coordinate_descent.hpp"

namespace lmfast {
namespace {

Solutions lasso_from_moments(const Problem& problem, const Matrix& moments,
                             const WorkingPenalty& penalty, PenaltyGrid& grid, double limit) {
  const Index size = problem.size();
  CoordinateDescent descent(std::make_unique<DenseQuadratic>(moments.topLeftCorner(size, size)));
  Vector point = Vector::Zero(size);
  const auto gradient = [&] {
    Vector sum = -moments.col(size).head(size);
    for (Index j = 0; j < size; ++j) {
      if (point[j] != 0) sum += point[j] * moments.col(j).head(size);
    }
    return sum;
  };
  const auto move_to = [&](double strength) {
    const bool solved =
        descent.minimize(point, gradient(), penalty(strength), std::sqrt(moments(size, size)));
    point = descent.point();
    return solved;
  };
  if (!grid.chosen()) {
    move_to(kInfinity);
    grid.choose_for_lasso(penalty.zeroing_l1(gradient()), problem);
  }

  Solutions solutions;
  for (const double strength : grid.strengths()) {
    if (!move_to(strength) || descent.condition() > limit) break;
    solutions.push_back({.params = point, .solver = Solver::coordinate_descent});
    settle_ties(descent.ties(), point, first_indices(size), penalty, problem.intercept,
                solutions.back());
    grid.tick();
  }
  return solutions;
}

// (A + l2·D)⁻¹ for every l2. The unpenalised parameters are eliminated, and the rest are scaled so
// that D is the identity.
class RidgeInverses {
 public:
  RidgeInverses(const Matrix& moments, const ElasticNet& unit) : ridge_(unit.ridge) {
    for (Index j = 0; j < ridge_.size(); ++j) {
      if (unit.l1[j] == 0) (ridge_[j] > 0 ? penalized_ : free_).push_back(j);
    }
    std::ranges::sort(penalized_, {},
                      [&](Index j) { return std::pair(-moments(j, j) / ridge_[j], j); });
    free_factor_ = cholesky(moments(at(free_), at(free_)));
    const Matrix cross = moments(at(free_), at(penalized_));
    explained_ = free_factor_.solve_many(cross);
    scales_ = Vector(ridge_(at(penalized_))).cwiseSqrt().cwiseInverse();
    Matrix rest = moments(at(penalized_), at(penalized_));
    rest -= cross.transpose() * explained_;
    rest_ = std::make_unique<Tridiagonal>(scales_.asDiagonal() * rest * scales_.asDiagonal());
  }

  [[nodiscard]] bool identified() const { return free_factor_.rank() == count_of(free_); }

  [[nodiscard]] Vector solve(const Vector& b, double l2) const {
    const Vector for_free = b(at(free_));
    const Vector reduced = Vector(b(at(penalized_))) - (explained_.transpose() * for_free);
    const Vector slopes = scales_.cwiseProduct(rest_->solve(scales_.cwiseProduct(reduced), l2));
    Vector x = Vector::Zero(b.size());
    x(at(penalized_)) = slopes;
    x(at(free_)) = Vector(free_factor_.solve(for_free) - (explained_ * slopes));
    return x;
  }

 private:
  Vector ridge_;
  Indices free_;
  Indices penalized_;
  Factor free_factor_;
  Matrix explained_;  // the penalised columns' regression on the free ones
  Vector scales_;
  std::unique_ptr<Tridiagonal> rest_;
};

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
  for_each_task(Partition(grid.size(), 1, static_cast<double>(40 * gram.size())),
                [&](RowRange part) {
                  for (Index k = part.first; k < part.end(); ++k)
                    solutions[k] = solve(grid.strengths()[k]);
                });
  solutions.erase(std::ranges::find(solutions, false, &Solution::converged), solutions.end());
  for (Index k = 0; k < count_of(solutions); ++k) grid.tick();
  return solutions;
}

}  // namespace

Solutions solve_from_moments(const Problem& problem, const Matrix& moments,
                             const WorkingPenalty& penalty, PenaltyGrid& grid, double limit) {
  if (problem.penalty.l1 > 0) return lasso_from_moments(problem, moments, penalty, grid, limit);
  if (!grid.chosen()) grid.choose_for_ridge(penalty, *problem.family);
  return ridge_from_moments(moments, penalty, grid, limit);
}

}  // namespace lmfast
