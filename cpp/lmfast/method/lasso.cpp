// Any family with an elastic net or bounds, by proximal Newton on a working set.
//
// Most parameters stay zero, so the solver works on those in use and the likeliest of the rest. One
// pass then checks the KKT conditions of all the others, and brings in any that fail.
#include <set>
#include "lmfast/method/methods.hpp"

#include "lmfast/method/working_loss.hpp"
#include "lmfast/method/working_set.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// Shifting a column's coefficients in every class changes no probability, so the penalty alone
// decides that shift, even where the loss's rounding would hide it. The minimiser of
// Σ l1·|vₖ − c| + ½·ridge·(vₖ − c)² is a median of the values and of the smooth pieces' minimisers.
double best_shift(const Vector& values, double l1, double ridge) {
  const Index count = values.size();
  std::vector<double> points(values.begin(), values.end());
  for (Index below = 0; below <= count; ++below) {
    const double slope = l1 * static_cast<double>(count - (2 * below)) / static_cast<double>(count);
    points.push_back(values.mean() + (slope == 0 ? 0 : slope / ridge));
  }
  std::ranges::nth_element(points, points.begin() + count);
  return points[count];
}

class Lasso {
 public:
  // `start` has a column for each score, or for each class of a softmax.
  Lasso(const Standardized& x, bool intercept, const Loss& loss, const Weights& weights,
        const WorkingPenalty& penalty, Matrix start)
      : x_(x),
        weights_(weights),
        intercept_(intercept),
        loss_(loss),
        penalty_(penalty),

        contrasts_(Matrix::Constant(start.cols(), loss.width(), -1)),
        params_(std::move(start)) {
    contrasts_.bottomRows(loss.width()).setIdentity();
    all_ = by_scores(derivatives(InputDesign(intercept, x), loss, Matrix(params_ * contrasts_)),
                     contrasts_);
    if (!all_.finite())
      throw InvalidInput("the loss overflows float64; check start, offset and bounds");
  }

  // The least strength at which every penalised parameter is zero.
  ZeroingPenalty zeroing_l1(double unit) {
    solve(kInfinity, {1e-13, unit});
    if (holds_all()) all_ = set_->evaluate(flat(params_), false);
    return penalty_.zeroing_l1(
        Eigen::Map<const Matrix>(all_.gradient.data(), params_.rows(), params_.cols()));
  }

  void expect_no_more_strengths() { is_last_ = true; }

  // The solution is in working coordinates, with the columns of `start`.
  Solution solve(double strength, ProximalOptions options) {
    const ElasticNet by_row = penalty_(strength);
    ElasticNet net = by_row.rearranged(
        [&](const Vector& own) { return Vector(own.replicate(params_.cols(), 1)); });
    // An unpenalised row could shift in all classes alike, so its first class is held at zero.
    const bool all_classes = params_.cols() > loss_.width();
    for (Index j = 0; all_classes && j < params_.rows(); ++j) {
      if (net.is_smooth(j) && net.ridge[j] == 0) net.l1[j] = kInfinity;
    }
    Solution solution{.solver = Solver::coordinate_descent};
    ProximalSummary summary;
    // Checking all the columns of a wide sparse X is cheap. So large sets are solved roughly until
    // one holds every variable that is needed, and then a snug one is solved to the full tolerance.
    constexpr double kRough = 1;
    const double tolerance = options.tolerance;
    bool rough = is_huge(x_.values) &&
                 lasso_iterates(x_.values, (kkt_ratios(net, options.unit).array() > 1).count(),
                                loss_.width());
    const auto is_final = [&] { return !rough && holds_all(); };
    for (bool first = true; first || (summary.converged && !is_final()); first = false) {
      if (!set_ || !is_final()) {
        const Vector ratios = kkt_ratios(net, options.unit);
        const bool misses = !set_ || misses_any(ratios);
        if (!misses && !first && !std::exchange(rough, false)) break;
        if (misses || !first) choose_variables(ratios, rough);
      }
      options.tolerance = rough ? std::max(kRough, tolerance) : tolerance;
      const auto among = at(set_->variables());
      summary = newton_->minimize(
          net.rearranged([&](const Vector& all) { return Vector(all(among)); }), options);
      flat(params_)(among) = summary.point;
      if (!is_final()) all_ = set_->evaluate_all(summary.point);
      solution.history.insert(solution.history.end(), summary.history.begin() + Index{!first},
                              summary.history.end());
      options.max_iterations -= static_cast<int>(summary.history.size()) - 1;
    }
    const Ties ties = summary.converged ? newton_->ties() : Ties{};
    if (!precise_ && !newton_->is_precise() && set_->breaks(ties, weights_)) {
      precise_ = true;
      newton_->become_precise();
      return solve(strength, options);
    }
    solution.params = params_;
    solution.loss = std::max(summary.smooth_value, 0.0);
    solution.converged = summary.converged;
    const auto settle = [&](const Ties& among) {
      settle_ties(among, summary.point, set_->variables(), penalty_, intercept_, solution);
    };
    settle(ties);
    // A direction can also lack curvature because scores have saturated, and then it is no tie.
    const Vector shortest = flat(solution.params)(at(set_->variables()));
    const double rounding =
        (1e-9 * solution.history.back()) + (1e-18 * square(options.unit) * all_.curvature);
    if (shortest != summary.point &&
        set_->evaluate(shortest, false).value > solution.loss + rounding)
      settle({});
    for (Index j = 0; all_classes && j < params_.rows(); ++j) {
      if (solution.params.row(j).isZero(0)) continue;
      auto row = solution.params.row(j).array();
      const auto [low, high] = by_row.bounds(j);
      const double shift = best_shift(row, by_row.l1[j], by_row.ridge[j]);
      row -= std::clamp(shift, row.maxCoeff() - high, row.minCoeff() - low);
      row = row.max(low).min(high);
    }
    return solution;
  }

 private:
  // Returns |slope| / l1 for each parameter, since a zero is optimal while that is at most 1. It is
  // infinite for parameters that are in use or unrestrained. A zero that only a bound holds gets a
  // number that likewise passes 1 when its slope pulls it inside by more than rounding.
  [[nodiscard]] Vector kkt_ratios(const ElasticNet& net, double unit) const {
    const double rounding = 1e-12 * unit * all_.curvature;
    const double steepest = std::max(all_.gradient.lpNorm<Eigen::Infinity>(), rounding);
    return Vector::NullaryExpr(params_.size(), [&](Index j) {
      const auto [low, high] = net.bounds(j);
      if (flat(params_)[j] != 0 || (net.l1[j] == 0 && low < 0 && high > 0)) return kInfinity;
      const double slope = all_.gradient[j];
      const double pull = std::max(high > 0 ? -slope : -steepest, low < 0 ? slope : -steepest);
      return net.l1[j] > 0 ? std::max(pull, 0.0) / net.l1[j]
                           : 1 + ((pull - rounding) / steepest / 2);
    });
  }

  [[nodiscard]] bool misses_any(const Vector& kkt_ratios) const {
    Vector outside = kkt_ratios;
    for (const Index j : set_->variables()) outside[j] = 0;
    return outside.maxCoeff() > 1;
  }

  [[nodiscard]] Index variables_wanted(const Vector& kkt_ratios, bool rough) const {
    constexpr Index kSpare = 64;
    constexpr Index kRoughSpare = 12000;  // Rare words add little to a pass over sparse columns.
    const auto above = [&](double ratio) { return (kkt_ratios.array() > ratio).count(); };
    const Index in_use = (kkt_ratios.array() == kInfinity).count();
    if (rough) return (2 * in_use) + std::clamp(above(1), kSpare, kRoughSpare + (8 * in_use));
    if (is_huge(x_.values)) return above(0.9) + kSpare;
    const Index doubled = (2 * in_use) + kSpare;
    if (!is_last_) return doubled < params_.size() / 2 ? doubled : params_.size();
    // No weaker penalty will need room to spare, so the set grows only by those that nearly enter.
    const Index wanted = std::clamp(above(0.85) + (kSpare / 2), in_use + kSpare, doubled);
    return 5 * wanted < 4 * params_.size() ? wanted : params_.size();
  }

  void choose_variables(const Vector& kkt_ratios, bool rough) {
    Indices variables = first_indices(params_.size());
    if (const Index wanted = variables_wanted(kkt_ratios, rough); wanted < params_.size()) {
      // Variables that tie with the last one stay too: duplicate columns must be seen together.
      std::ranges::nth_element(variables, variables.begin() + wanted,
                               [&](Index i, Index j) { return kkt_ratios[i] > kkt_ratios[j]; });
      const double least = kkt_ratios[variables[wanted]];
      variables = indices_where(params_.size(), [&](Index j) {
        return !(kkt_ratios[j] < least) && (kkt_ratios[j] != 0 || j == 0);
      });
    }
    newton_.reset();
    set_.reset();
    set_ = std::make_unique<WorkingSet>(x_, intercept_, loss_, contrasts_, std::move(variables));
    const auto among = at(set_->variables());
    newton_ = std::make_unique<ProximalNewton>(
        *set_, flat(params_)(among),
        Evaluation{
            .value = all_.value, .gradient = all_.gradient(among), .curvature = all_.curvature});
    if (precise_) newton_->become_precise();
  }

  [[nodiscard]] bool holds_all() const { return count_of(set_->variables()) == params_.size(); }

  const Standardized& x_;
  const Weights& weights_;
  bool intercept_;
  const Loss& loss_;
  const WorkingPenalty& penalty_;

  Matrix contrasts_;
  Matrix params_;
  Evaluation all_;  // at params_, unless the set holds all the variables
  bool is_last_ = false;
  bool precise_ = false;  // Some columns differ by less than a plain Hessian can see.
  std::unique_ptr<WorkingSet> set_;
  std::unique_ptr<ProximalNewton> newton_;
};

// Uses the given start unless its loss is far above the null model's, where curvature can vanish.
Matrix lasso_start(const Problem& problem, const WorkingLoss& working, const Standardized& x,
                   const NullModel& null, const Matrix& given, const ElasticNet& net) {
  Matrix contrasts = working.start(null, {}, x.coordinates);
  if (given.size() > 0) {
    Matrix own = working.start(null, given, x.coordinates);
    for (Index j = 0; j < own.rows(); ++j) own.row(j) *= std::isfinite(net.l1[j]) ? 1 : 0;
    const InputDesign design(problem.intercept, x);
    if (derivatives(design, working.loss(), own).totals.loss <= 2 * null.loss) contrasts = own;
  }
  Matrix start = Matrix::Zero(contrasts.rows(), problem.family->penalized_scores());
  start.rightCols(contrasts.cols()) = contrasts;
  for (auto score : start.colwise()) score = net.nearest(score);
  return problem.intercept ? raised_into_domain(InputDesign(true, x), *problem.family, start)
                           : start;
}

}  // namespace

Solutions solve_lasso(const Problem& problem, const NullModel& null, const SolverOptions& options,
                      PenaltyGrid& grid) {
  if (!grid.chosen() && problem.family->needs_positive_scores() && std::isinf(null.loss))
    throw InvalidInput(
        "without an intercept, the inverse link has no fit at zero; list the penalties");
  const MeasuredColumns x(problem.x, problem.weights(), problem.intercept);
  const WorkingLoss working(problem);
  const WorkingPenalty penalty(problem, x, working.response_scale());
  Lasso lasso(x.columns, problem.intercept, working.loss(), problem.weights(), penalty,
              lasso_start(problem, working, x.columns, null, options.start, penalty(1)));
  const ProximalOptions settings{working.tolerance(options), working.unit(),
                                 options.max_iterations.value_or(kMaxIterations)};
  if (!grid.chosen() && problem.penalty.l1 == 0) grid.choose_for_ridge(penalty, *problem.family);
  if (!grid.chosen()) grid.choose_for_lasso(lasso.zeroing_l1(working.unit()), problem);
  Solutions solutions;
  for (const double strength : grid.strengths()) {
    if (count_of(solutions) + 1 == grid.size()) lasso.expect_no_more_strengths();
    solutions.push_back(working.finish(lasso.solve(strength, settings), x.columns.coordinates));
    grid.tick();
  }
  return solutions;
}

void settle_ties(const Ties& ties, const Vector& point, const Indices& variables,
                 const WorkingPenalty& penalty, bool intercept, Solution& solution) {
  const Index size = solution.params.rows();
  const Vector units =
      at(variables).unaryExpr([&](Index j) { return penalty.norm_units()[j % size]; });
  flat(solution.params)(at(variables)) = ties.shortest(point, units);
  std::vector<bool> in_use(size);
  in_use[0] = intercept;
  for (Index i = 0; i < point.size(); ++i) {
    if (point[i] != 0) in_use[variables[i] % size] = true;
  }
  solution.rank = std::ranges::count(in_use, true);

  solution.aliased.clear();
  std::set<Index> aliased;
  for (const auto direction : ties.directions.colwise()) {
    std::set<Index> rows;
    for (Index i = 0; i < direction.size(); ++i) {
      if (direction[i] != 0) rows.insert(variables[i] % size);
    }
    // One column's coefficients can shift in all classes alike, which is no dependency.
    if (rows.size() > 1) aliased.merge(rows);
  }
  for (const Index row : aliased) {
    if (row >= Index{intercept}) solution.aliased.push_back(row - Index{intercept});
  }
}

}  // namespace lmfast
