#include "lmfast/model/many/groups.hpp"

#include "lmfast/data/labels.hpp"
#include "lmfast/kernel/products.hpp"
#include "lmfast/model/least_squares.hpp"
#include "lmfast/model/logistic.hpp"
#include "lmfast/model/many/lane_solver.hpp"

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

// Calls fit(a copy of the group's rows, their weights), after counting them.
template <class Fit>
void with_group(const Observations& data, const Grouping& groups, Index group, const ManyFits& out,
                const Fit& fit) {
  const Index count = groups.size(group);
  groups.with_rows({groups.starts[group], count}, [&](auto rows) {
    const CopiedRows copy(data, rows, count);
    const Weights weights(count, copy->sample_weight);
    out.n_obs[group] = weights.positive_rows();
    fit(copy, weights);
  });
}

// Takes each group's Gram matrix about its first row, and solves a packet of them at a time.
class GroupsInLanes {
 public:
  GroupsInLanes(const Observations& data, const Weights& weights, const Grouping& groups,
                bool intercept, const Vector& epsilons)
      : data_(data),
        weights_(weights),
        groups_(groups),
        first_x_(Index{intercept}),
        solver_(intercept, epsilons),
        x_(Standardized::as_given(data.x)),
        y_(Standardized::as_given(data.y)),
        design_(intercept, x_, &y_),
        panel_(kBlockRows, solver_.cols()),
        roots_(Vector::Zero(kBlockRows)),
        gram_(solver_.cols(), solver_.cols()) {}

  // Calls refit(group) for those that the lanes could not solve.
  template <class Refit>
  void fit(RowRange some, const ManyFits& out, const Refit& refit) {
    for_each_block(some, simd::kLanes, [&](RowRange batch) {
      for (int lane = 0; lane < batch.count; ++lane)
        out.n_obs[batch.first + lane] = load(batch.first + lane, lane);
      solver_.solve();
      for (int lane = 0; lane < batch.count; ++lane) {
        if (!solver_.record(lane, batch.first + lane, out)) refit(batch.first + lane);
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
    if (first_x_ > 0) {
      for (Index j = 0; j < data_.x.cols; ++j)
        solver_.shifts[1 + j][lane] = x_.coordinates.shift[j] = data_.x(row_at(all.first), j);
      solver_.shifts.back()[lane] = y_.coordinates.shift[0] = data_.y(row_at(all.first));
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

  const Observations& data_;
  const Weights& weights_;
  const Grouping& groups_;
  Index first_x_;
  LaneSolver solver_;
  Standardized x_;
  Standardized y_;
  InputDesign design_;
  Panel<> panel_;
  Vector roots_;
  Matrix gram_;
};

}  // namespace

void least_squares_by(const Observations& data, const Grouping& groups,
                      const RegressionOptions& options, const ManyFits& out) {
  const Weights weights = check_regression(data.x, data.y, data.sample_weight, options);
  const auto refit = [&](Index group) {
    with_group(data, groups, group, out, [&](const CopiedRows& rows, const Weights& own) {
      out.record_least_squares(group, options, [&](const RegressionOptions& tried) {
        return solve_least_squares(rows->x, rows->y, own, tried);
      });
    });
  };
  const bool in_lanes = options.l2 == 0 && options.covariance.wanted() &&
                        !options.covariance.robust() && out.size <= LaneSolver::kMostParams;
  const Vector epsilons = in_lanes ? judged_epsilons(data.x, weights, options.intercept) : Vector();
  const double size = static_cast<double>(out.size) + 4;
  for_each_group(groups, size * size / 2, (in_lanes ? 2e3 : 5e4) + (size * size * size),
                 [&](RowRange some) {
                   if (in_lanes)
                     return GroupsInLanes(data, weights, groups, options.intercept, epsilons)
                         .fit(some, out, refit);
                   for (Index group = some.first; group < some.end(); ++group) refit(group);
                 });
}

void logistic_by(const Observations& data, const Grouping& groups, const LikelihoodOptions& options,
                 const ManyFits& out) {
  check_regression(data.x, data.y, data.sample_weight, options);
  const auto fit = [&](Index group) {
    with_group(data, groups, group, out, [&](const CopiedRows& rows, const Weights& own) {
      if (out.n_obs[group] < (options.l2 > 0 ? 1 : out.size))
        return out.leave_out(group, Status::too_few_rows);
      if (class_totals(rows->y, own, 2).minCoeff() == 0)
        return out.leave_out(group, Status::one_class);
      out.record_or_leave_out(group, options, [&](const LikelihoodOptions& tried) {
        const LikelihoodFit found = fit_logistic(rows->x, {rows->y, rows->sample_weight}, tried);
        if (found.separated) return out.leave_out(group, Status::separated);
        out.record(group, found);
      });
    });
  };
  const double size = static_cast<double>(out.size) + 8;
  for_each_group(groups, 4 * size * size, 2e5 + (4 * size * size * size), [&](RowRange some) {
    for (Index group = some.first; group < some.end(); ++group) fit(group);
  });
}

}  // namespace lmfast
