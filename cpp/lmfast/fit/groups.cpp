#include "lmfast/fit/groups.hpp"

#include <deque>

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
class GroupLanes {
 public:
  GroupLanes(const Problem& whole, const Grouping& groups, const LaneModel& model,
             const ManyFits& out)
      : whole_(whole),
        groups_(groups),
        out_(out),
        solver_(model),
        square_(solver_.cols(), solver_.cols()),
        influences_(kBlockRows, robust() ? solver_.cols() : 0),
        sums_(out.size) {
    // Robust errors read the rows again, so each lane keeps its own.
    for (Index lane = 0; lane < (robust() ? simd::kLanes : 1); ++lane)
      readers_.emplace_back(whole, kBlockRows);
  }

  void fit(RowRange batch) {
    for (int lane = 0; lane < batch.count; ++lane) load(batch.first + lane, lane);
    solver_.solve();
    if (robust()) solver_.invert();
    for (int lane = 0; lane < batch.count; ++lane) {
      const Index group = batch.first + lane;
      if (!solver_.record(lane, group, out_) || (robust() && !make_errors_robust(group, lane)))
        fit_group(whole_, groups_, group, out_);
      if (!whole_.covariance.wanted())
        std::fill_n(out_.errors + (group * out_.size), out_.size, kNaN);
    }
  }

 private:
  static constexpr Index kBlockRows = 256;

  [[nodiscard]] bool robust() const { return whole_.covariance.robust(); }
  [[nodiscard]] RowRange rows_of(Index group) const {
    return {groups_.starts[group], groups_.size(group)};
  }

  void load(Index group, int lane) {
    AnchoredRows& reader = readers_[robust() ? lane : 0];
    const RowRange all = rows_of(group);
    if (all.count > 0) reader.anchor_at(groups_.rows.empty() ? all.first : groups_.rows[all.first]);
    square_.setZero();
    out_.n_obs[group] = 0;
    for_each_block(all, kBlockRows, [&](RowRange part) {
      const PanelView<double> block = reader.read(part, padded(part.count), groups_.rows);
      out_.n_obs[group] += reader.live_rows(part.count);
      Lookahead ahead;
      if (groups_.rows.empty()) {
        ahead = reader.design().lookahead(
            {part.end(), std::min(part.count, whole_.x.rows - part.end())});
        ahead.spread_over(part.count * solver_.entries());
      }
      kernel::add_gram(block, square_, ahead);
    });
    solver_.load(lane, reader, square_, solver_.gram);
    solver_.rows[lane] = static_cast<double>(out_.n_obs[group]);
  }

  // Each row adds the square of its residual times A⁻¹·z to the variances. Returns false if a row
  // has a leverage near 1, or a variance all but vanishes; the full fit knows what that means.
  bool make_errors_robust(Index group, int lane) {
    using simd::Packet;
    const Index size = out_.size;
    const Errors kind = whole_.covariance.errors;
    const RowRange all = rows_of(group);
    solver_.influences(lane, square_);
    std::ranges::fill(sums_, Packet{});
    Packet least_room = simd::broadcast(1.0);
    for_each_block(all, kBlockRows, [&](RowRange part) {
      AnchoredRows& reader = readers_[lane];
      const PanelView<double> z = all.count > kBlockRows
                                      ? reader.read(part, padded(part.count), groups_.rows)
                                      : reader.last_read();
      const PanelView<double> u = influences_.top(z.rows());
      kernel::multiply(z, square_, u);
      for (Index i = 0; i < part.count; i += simd::kLanes) {
        const auto influence = [&](Index j) { return simd::load(&u.coeffRef(i, j)); };
        Packet room = simd::broadcast(1.0);
        Packet on_first = influence(0);
        for (Index j = 0; j < size; ++j) {
          room -= simd::load(&z.coeffRef(i, j)) * influence(j);
          on_first -= double{solver_.shifts[j][lane]} * influence(j);
        }
        least_room = simd::min(least_room, room);
        Packet weight = influence(size) * influence(size);
        if (kind >= Errors::hc2) weight /= kind == Errors::hc2 ? room : room * room;
        sums_[0] += weight * on_first * on_first;
        for (Index j = 1; j < size; ++j) sums_[j] += weight * influence(j) * influence(j);
      }
    });
    const auto rows = static_cast<double>(out_.n_obs[group]);
    const double correction = kind == Errors::hc1 ? rows / (rows - solver_.rank(lane)) : 1;
    bool sound = simd::smallest(least_room) > 1e-3;
    for (Index j = 0; j < size; ++j) {
      double& error = out_.errors[(group * size) + j];
      if (std::isnan(error)) continue;
      const double classical = std::exchange(error, std::sqrt(correction * simd::sum(sums_[j])));
      sound = sound && error > 1e-3 * classical && std::isfinite(error);
    }
    return sound;
  }

  const Problem& whole_;
  const Grouping& groups_;
  const ManyFits& out_;
  LaneSolver solver_;
  std::deque<AnchoredRows> readers_;
  Matrix square_;  // a group's Gram matrix, or what LaneSolver::influences() writes
  Panel<> influences_;
  LaneSolver::Packets sums_;
};

}  // namespace

void fit_groups(const Problem& whole, const Grouping& groups, const ManyFits& out) {
  const bool in_lanes = solves_in_lanes(whole);
  std::optional<LaneModel> model;
  if (in_lanes) model.emplace(whole, judged_epsilons(whole.x, whole.weights(), whole.intercept));
  // An iterative fit makes about eight passes, and has more to set up.
  const bool direct = whole.family->is_least_squares() && !whole.penalty.has_kinks();
  const double size = static_cast<double>(out.size) + (direct ? 4 : 8);
  const double setting_up = direct ? 5e4 : 2e5;
  for_each_group(
      groups, (direct ? 0.5 : 4) * size * size,
      (in_lanes ? 2e3 : setting_up) + ((direct ? 1 : 4) * size * size * size), [&](RowRange some) {
        if (model) {
          GroupLanes lanes(whole, groups, *model, out);
          return for_each_block(some, simd::kLanes, [&](RowRange batch) { lanes.fit(batch); });
        }
        for (Index group = some.first; group < some.end(); ++group)
          fit_group(whole, groups, group, out);
      });
}

}  // namespace lmfast
