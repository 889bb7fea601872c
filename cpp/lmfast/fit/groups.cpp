#include "lmfast/fit/groups.hpp"

#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/lane_solver.hpp"
#include "lmfast/problem/plan.hpp"
#include "lmfast/problem/regressors.hpp"

namespace lmfast {
namespace {

// Calls fit(RowRange of groups) so as to cover them all. Small groups share the threads. One that
// is a large part of the data gets them all to itself.
void for_each_group(const Grouping& groups, double row_cost, double group_cost,
                    const std::function<void(RowRange)>& fit) {
  const Index rows = groups.starts.back();
  const auto cost = [&](Index group) {
    return group_cost + (row_cost * static_cast<double>(groups.size(group)));
  };
  const double work =
      (row_cost * static_cast<double>(rows)) + (group_cost * static_cast<double>(groups.count()));
  const double task_work = std::clamp(work / 64, 2e5, 2e8);
  std::vector<RowRange> tasks;
  double filled = kInfinity;
  for (Index group = 0; group < groups.count(); ++group) {
    if (cost(group) > std::min(std::max(work / 16, 1e7), 2e9)) {
      fit({group, 1});
      filled = kInfinity;
      continue;
    }
    if (filled > task_work) {
      tasks.push_back({group, 0});
      filled = 0;
    }
    ++tasks.back().count;
    filled += cost(group);
  }
  parallel_for(count_of(tasks), [&](Index task) { fit(tasks[task]); });
}

void fit_group(const Problem& whole, const Grouping& groups, Index group, const ManyFits& out) {
  const Index count = groups.size(group);
  out.n_obs[group] = 0;
  if (count == 0) return out.leave_out(group, Status::too_few_rows);
  groups.with_rows({groups.starts[group], count}, [&](auto rows) {
    const CopiedRows copy(whole, rows, count);
    const Problem own = copy.problem(whole.covariance.errors);
    out.n_obs[group] = own.weights().positive_rows();
    const bool one_class = own.family->curvatures().minCoeff() == 0;
    out.record(group, whole, [&](Errors errors) {
      if (one_class) return Fit{{.converged = false}};
      return fit_model(errors == own.covariance.errors ? own : copy.problem(errors));
    });
    if (one_class && out.status[group] == Status::not_converged)
      out.status[group] = Status::one_class;
  });
}

// Takes each group's Gram matrix about its first row, and solves a packet of groups at a time. One
// that the lanes cannot solve gets a full fit.
void fit_in_lanes(const Problem& whole, const Grouping& groups, const Vector& epsilons,
                  RowRange some, const ManyFits& out) {
  constexpr Index kBlockRows = 256;
  LaneSolver solver(whole.intercept, epsilons);
  AnchoredRows reader(whole, kBlockRows);
  Matrix gram(solver.cols(), solver.cols());
  const auto load = [&](Index group, int lane) {
    const RowRange all{groups.starts[group], groups.size(group)};
    if (all.count > 0) reader.anchor_at(groups.rows.empty() ? all.first : groups.rows[all.first]);
    gram.setZero();
    out.n_obs[group] = 0;
    for_each_block(all, kBlockRows, [&](RowRange part) {
      const PanelView<double> block = reader.read(part, padded(part.count), groups.rows);
      out.n_obs[group] += reader.live_rows(part.count);
      Lookahead ahead;
      if (groups.rows.empty()) {
        ahead = reader.design().lookahead(
            {part.end(), std::min(part.count, whole.x.rows - part.end())});
        ahead.spread_over(part.count * solver.entries());
      }
      kernel::add_gram(block, gram, ahead);
    });
    solver.load(lane, reader, gram, solver.gram);
    solver.rows[lane] = static_cast<double>(out.n_obs[group]);
  };
  for_each_block(some, simd::kLanes, [&](RowRange batch) {
    for (int lane = 0; lane < batch.count; ++lane) load(batch.first + lane, lane);
    solver.solve();
    for (int lane = 0; lane < batch.count; ++lane) {
      const Index group = batch.first + lane;
      if (!solver.record(lane, group, out)) fit_group(whole, groups, group, out);
      if (!whole.covariance.wanted()) std::fill_n(out.errors + (group * out.size), out.size, kNaN);
    }
  });
}

}  // namespace

void fit_groups(const Problem& whole, const Grouping& groups, const ManyFits& out) {
  const bool in_lanes = solves_in_lanes(whole);
  const Vector epsilons =
      in_lanes ? judged_epsilons(whole.x, whole.weights(), whole.intercept) : Vector();
  // An iterative fit makes about eight passes, and has more to set up.
  const bool direct = whole.family->is_least_squares() && whole.penalty.l1 == 0;
  const double size = static_cast<double>(out.size) + (direct ? 4 : 8);
  const double setting_up = direct ? 5e4 : 2e5;
  for_each_group(groups, (direct ? 0.5 : 4) * size * size,
                 (in_lanes ? 2e3 : setting_up) + ((direct ? 1 : 4) * size * size * size),
                 [&](RowRange some) {
                   if (in_lanes) return fit_in_lanes(whole, groups, epsilons, some, out);
                   for (Index group = some.first; group < some.end(); ++group)
                     fit_group(whole, groups, group, out);
                 });
}

}  // namespace lmfast
