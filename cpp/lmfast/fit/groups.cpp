#include "lmfast/fit/groups.hpp"

#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/lane_solver.hpp"
#include "lmfast/kernel/products.hpp"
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
    const bool one_class =
        own.family->classifier() != nullptr && own.family->curvatures().minCoeff() == 0;
    out.record(group, whole, [&](Errors errors) {
      if (one_class) return Fit{{.converged = false}};
      return fit_model(errors == own.covariance.errors ? own : copy.problem(errors));
    });
    if (one_class && out.status[group] == Status::not_converged)
      out.status[group] = Status::one_class;
  });
}

// Takes each group's Gram matrix about its first row, and solves a packet of them at a time.
class GroupsInLanes {
 public:
  GroupsInLanes(const Problem& whole, const Grouping& groups, const Vector& epsilons)
      : whole_(whole),
        weights_(whole.weights()),
        groups_(groups),
        solver_(whole.intercept, epsilons),
        x_(Standardized::as_given(whole.x)),
        y_(Standardized::as_given(whole.family->y())),
        design_(whole.intercept, x_, &y_),
        panel_(kBlockRows, solver_.cols()),
        roots_(Vector::Zero(kBlockRows)),
        gram_(solver_.cols(), solver_.cols()) {}

  // A group that the lanes cannot solve gets a full fit.
  void fit(RowRange some, const ManyFits& out) {
    for_each_block(some, simd::kLanes, [&](RowRange batch) {
      for (int lane = 0; lane < batch.count; ++lane)
        out.n_obs[batch.first + lane] = load(batch.first + lane, lane);
      solver_.solve();
      for (int lane = 0; lane < batch.count; ++lane) {
        const Index group = batch.first + lane;
        if (!solver_.record(lane, group, out)) fit_group(whole_, groups_, group, out);
        if (!whole_.covariance.wanted())
          std::fill_n(out.errors + (group * out.size), out.size, kNaN);
      }
    });
  }

 private:
  static constexpr Index kBlockRows = 256;

  [[nodiscard]] Index row_at(Index place) const {
    return groups_.rows.empty() ? place : groups_.rows[place];
  }

  // Returns the number of rows of positive weight.
  Index load(Index group, int lane) {
    const RowRange all{groups_.starts[group], groups_.size(group)};
    if (whole_.intercept && all.count > 0) {
      for (Index j = 0; j < x_.values.cols; ++j)
        solver_.shifts[1 + j][lane] = x_.coordinates.shift[j] = x_.values(row_at(all.first), j);
      solver_.shifts.back()[lane] = y_.coordinates.shift[0] = y_.values(row_at(all.first));
    }
    gram_.setZero();
    Index live = weights_.uniform() ? all.count : 0;
    for_each_block(all, kBlockRows, [&](RowRange part) {
      Lookahead ahead;
      if (groups_.rows.empty()) {
        design_.pack(part, panel_.top(part.count));
        ahead = design_.lookahead({part.end(), std::min(part.count, design_.rows() - part.end())});
        ahead.spread_over(part.count * solver_.entries());
      } else {
        design_.pack_picked(groups_.rows.subspan(part.first, part.count), panel_.top(part.count));
      }
      const PanelView<double> block = panel_.zero_padded(part.count);
      if (!weights_.uniform()) {
        for (Index i = 0; i < part.count; ++i)
          roots_[i] = std::sqrt(weights_[row_at(part.first + i)]);
        live += (roots_.head(part.count).array() > 0).count();
        kernel::scale_rows(block, roots_.data(), block);
      }
      kernel::add_gram(block, gram_, ahead);
    });
    for (Index j = 0; j < gram_.cols(); ++j) {
      for (Index i = 0; i <= j; ++i) solver_.gram[LaneSolver::place(i, j)][lane] = gram_(i, j);
    }
    solver_.rows[lane] = static_cast<double>(live);
    return live;
  }

  const Problem& whole_;
  const Weights& weights_;
  const Grouping& groups_;

  LaneSolver solver_;
  Standardized x_;
  Standardized y_;
  InputDesign design_;
  Panel<> panel_;
  Vector roots_;
  Matrix gram_;
};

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
                   if (in_lanes) return GroupsInLanes(whole, groups, epsilons).fit(some, out);
                   for (Index group = some.first; group < some.end(); ++group)
                     fit_group(whole, groups, group, out);
                 });
}

}  // namespace lmfast
