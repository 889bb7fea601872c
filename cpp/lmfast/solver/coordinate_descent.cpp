#include "lmfast/solver/coordinate_descent.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

// From this size, making and using a factor is most of the work.
constexpr Index kLargeFactor = 100;

// A pivot below this share of its diagonal entry may be only the rounding of a dependent column.
constexpr double kDoubtfulPivot = 1e-7;

// How far x can move along `step` before an entry reaches the end of its piece, and which one does.
struct Crossing {
  double length = kInfinity;
  Index place = -1;
  double end = 0;
};

Crossing first_crossing(const Vector& x, const Vector& step, const std::vector<Interval>& pieces) {
  Crossing first;
  for (Index i = 0; i < x.size(); ++i) {
    const double end = step[i] > 0 ? pieces[i].high : pieces[i].low;
    if (step[i] != 0 && (end - x[i]) / step[i] < first.length)
      first = {(end - x[i]) / step[i], i, end};
  }
  return first;
}

void erase_entry(Vector& v, Index place) {
  std::copy(v.data() + place + 1, v.data() + v.size(), v.data() + place);
  v.conservativeResize(v.size() - 1);
}

}  // namespace

bool CoordinateDescent::minimize(Vector start, const Vector& gradient, ElasticNet penalty,
                                 double size, double looseness) {
  constexpr int kMaxRounds = 2000;
  if (penalty_.ridge.size() == 0) {
    stale_.reset(penalty.ridge);
  } else if (penalty_.ridge != penalty.ridge && !factor_can_serve(penalty.ridge)) {
    factor_ = {};
  }
  penalty_ = std::move(penalty);
  point_ = std::move(start);
  model_->restart(gradient);

  // Without a Hessian to factor, the last digits are left to the caller's next step.
  total_slack_ = can_factor() ? 0 : square(looseness) * total_violation();
  gradient_steps_ = 0;
  // The support is about to change, so the first step need not correct for a stale ridge.
  const bool stale = is_stale();
  if (stale) {
    update_factor();
    solve_by_factor(false);
  }
  bool solved = !stale && factor_.size() > 0 && solve_on_support();
  Vector last_signs;
  for (int round = 0, repeats = 0; round < kMaxRounds && point_.allFinite(); ++round) {
    double terms = square(size);
    for (Index j = 0; j < point_.size(); ++j) terms += model_->curvature(j) * square(point_[j]);
    noise_ = 50 * kEpsilon * std::sqrt(terms);
    if (solved && model_->root() != nullptr) {
      if (!enter_best()) return true;
    } else {
      if (solved && worst_violation() <= noise_) return true;
      if (!can_factor() && round > 0 && total_violation() <= total_slack_) return true;
      sweep_until_steady(round == 0);
    }
    solved = round > 0 ? solve_until_signs_hold() : solve_on_support();
    const bool slow = round > 30 || gradient_steps_ > 1000;
    if (!can_factor() && slow && point_.size() <= kMaxToFactor) return false;
    // Each solve lowers the objective, so only rounding can bring the same signs back.
    Vector signs = pattern();
    repeats = solved && round > 0 && signs == last_signs ? repeats + 1 : 0;
    if (repeats == 3) return model_->root() != nullptr;
    last_signs = std::move(signs);
    poll_for_cancellation();
  }
  return false;
}

std::vector<Interval> CoordinateDescent::pieces(const Indices& among) const {
  std::vector<Interval> all;
  all.reserve(among.size());
  for (const Index j : among) all.push_back(penalty_.piece(j, point_[j]));
  return all;
}

// Each variable's sign, doubled if it is on a bound.
Vector CoordinateDescent::pattern() const {
  Vector signs = point_.cwiseSign();
  for (Index j = 0; j < signs.size(); ++j) signs[j] *= is_pinned(j) ? 2 : 1;
  return signs;
}

bool CoordinateDescent::factor_can_serve(const Vector& ridge) {
  return model_->hessian() != nullptr && factor_.size() >= kLargeFactor &&
         stale_.can_serve(factor_, ridge, member_norms());
}

Vector CoordinateDescent::member_norms() const {
  return at(factor_.members()).unaryExpr([&](Index j) { return std::sqrt(curvature(j)); });
}

void CoordinateDescent::append(Index j, const ActiveFactor::Explained& column) {
  factor_.append(j, column);
  stale_.note_member(j, penalty_.ridge[j]);
}

// Adds to the support the variable that would gain most, if any. Where columns nearly cancel, a
// slope's rounding is large but lies along the support, so the support is projected out first.
bool CoordinateDescent::enter_best() {
  const Vector along = factor_.forward(descent(factor_.members()));
  Index best = -1;
  double best_gain = noise_;
  bool rises = false;
  for (Index j = 0; j < point_.size(); ++j) {
    if (!is_pinned(j) || penalty_.rates(j, point_[j], model_->slope(j)).least() >= noise(j))
      continue;
    const ActiveFactor::Explained column = explain(factor_, j);
    const auto rates = penalty_.rates(j, point_[j], model_->slope(j) + column.above.dot(along));
    const double gain = -rates.least() / std::sqrt(column.dependent ? curvature(j) : column.pivot);
    if (gain > best_gain)
      std::tie(best, best_gain, rises) = std::tuple(j, gain, rates.rising < rates.falling);
  }
  if (best >= 0) {
    const double nudge = std::max(1e-200, kEpsilon * std::abs(point_[best]));
    set(best, point_[best] + (rises ? nudge : -nudge));
  }
  return best >= 0;
}

Vector CoordinateDescent::descent(const Indices& among) const {
  return at(among).unaryExpr([&](Index j) { return -subgradient(j); });
}

double CoordinateDescent::worst_violation() const {
  double worst = 0;
  for (Index j = 0; j < point_.size(); ++j) {
    if (is_pinned(j) && model_->curvature(j) > 0)
      worst = std::max(worst, std::abs(subgradient(j)) / std::sqrt(model_->curvature(j)));
  }
  return worst;
}

double CoordinateDescent::total_violation() const {
  const Partition tasks(point_.size(), 16, model_->slope_cost());
  return reduce(tasks, [&](RowRange task) {
    double sum = 0;
    for (Index j = task.first; j < task.end(); ++j)
      sum += model_->curvature(j) > 0 ? square(subgradient(j)) / curvature(j) : 0;
    return sum;
  });
}

void CoordinateDescent::set(Index j, double value) {
  if (value != point_[j]) model_->move(j, value - point_[j]);
  point_[j] = value;
}

void CoordinateDescent::set_all(const Indices& among, const Vector& values) {
  model_->move_all(among, values - point_(at(among)));
  point_(at(among)) = values;
}

// A change of support costs the factor about as much as a whole sweep. At the start, a large factor
// has just placed its members, and will again, so only the other variables need a turn.
void CoordinateDescent::sweep_until_steady(bool at_start) {
  const Index few = can_factor() ? 2 : 2 + (count_of(support()) / 20);
  const bool placed = at_start && factor_.size() >= kLargeFactor;
  for (int sweeps = 1; sweep(placed && sweeps <= 2) > few && sweeps < 5;) ++sweeps;
}

// A sweep would undo a variable's leaving before the others had adjusted to it, over and over.
bool CoordinateDescent::solve_until_signs_hold() {
  bool solved = solve_on_support();
  for (int again = 0; !can_factor() && crossed_ && again < 4; ++again) solved = solve_on_support();
  return solved;
}

// Runs one sweep of soft thresholding. Returns how many variables joined or left the support.
Index CoordinateDescent::sweep(bool skip_members) {
  std::vector<bool> skipped(point_.size());
  for (Index k = 0; skip_members && k < factor_.size(); ++k) skipped[factor_.members()[k]] = true;
  Index changes = 0;
  for (Index j = 0; j < point_.size(); ++j) {
    if (skipped[j]) continue;
    const double x = point_[j];
    const double target = (model_->curvature(j) * x) - model_->slope(j);
    const double excess = std::abs(target) - penalty_.l1[j];
    const bool zero = excess <= 0 || model_->curvature(j) == 0;
    const double next =
        penalty_.bounds(j).nearest(zero ? 0 : std::copysign(excess, target) / curvature(j));
    const bool was_pinned = is_pinned(j);
    if (next == x || (was_pinned && std::abs(next - x) * curvature(j) <= noise(j))) continue;
    set(j, next);
    changes += Index{was_pinned != is_pinned(j)};
  }
  return changes;
}

// Returns whether the point is now the best with its own support and signs.
bool CoordinateDescent::solve_on_support() {
  const Indices nonzero = support();
  const Index size = count_of(nonzero);
  if (!can_factor()) return solve_by_gradients(nonzero, 300);
  // A new factor costs about as much as size / 15 products.
  if (model_->hessian() != nullptr && unsettled_ && !stiff_ && size > 400)
    return solve_by_gradients(nonzero, size / 15);
  update_factor();
  solve_by_factor(true);
  return true;
}

// Runs conjugate gradients and takes as much of the step as helps, within each variable's piece.
bool CoordinateDescent::solve_by_gradients(const Indices& support, Index max_steps) {
  const Vector x = point_(at(support));
  const std::vector<Interval> within = pieces(support);
  const Vector ridge = penalty_.ridge(at(support));
  const Vector down = descent(support);
  const Vector diagonal = at(support).unaryExpr([&](Index j) { return curvature(j); });
  const auto times = [&](const Vector& v) {
    return Vector(model_->times(support, v) + ridge.cwiseProduct(v));
  };

  Vector step = Vector::Zero(x.size());
  Vector residual = down;
  Vector direction = residual.cwiseQuotient(diagonal);
  double left = residual.dot(direction);
  const double initial = left;
  const double enough = model_->hessian() == nullptr
                            ? std::max(square(noise_), total_slack_ / 2)
                            : square(noise_) * 1e3 * static_cast<double>(x.size());
  crossed_ = false;
  for (Index k = 0; left > enough && !(crossed_ && left < (can_factor() ? 1e-4 : 1e-2) * initial);
       ++k) {
    const Vector image = times(direction);
    ++gradient_steps_;
    const double curvature = direction.dot(image);
    if (k == max_steps || !(curvature > 0)) {
      stiff_ = true;
      break;
    }
    step += (left / curvature) * direction;
    residual -= (left / curvature) * image;
    const Vector scaled = residual.cwiseQuotient(diagonal);
    const double before = std::exchange(left, residual.dot(scaled));
    direction = scaled + ((left / before) * direction);
    crossed_ = first_crossing(x, step, within).length <= 1;
    poll_for_cancellation();
  }

  for (int tries = 0; tries < 30; ++tries, step /= 2) {
    Vector next = x + step;
    for (Index i = 0; i < x.size(); ++i) next[i] = within[i].nearest(next[i]);
    const Vector taken = next - x;
    if (crossed_ && taken.dot(times(taken)) > 2 * taken.dot(down)) continue;
    set_all(support, next);
    break;
  }
  return left <= enough && !crossed_;
}

// Takes Newton steps, each cut at the first zero or bound, where that variable leaves the support.
void CoordinateDescent::solve_by_factor(bool exactly) {
  const Indices members = factor_.members();
  Vector reached = point_;
  Vector down = descent(members);
  const bool corrected = exactly && is_stale();
  while (factor_.size() > 0) {
    const auto among = at(factor_.members());
    const Vector step =
        corrected ? stale_.solve(factor_, penalty_.ridge, member_norms(), down, 100 * noise_)
                  : factor_.solve(down);
    if (step.size() == 0) {  // The members that joined since have made the stale ridge matter.
      factor_ = {};
      update_factor();
      return solve_by_factor(true);
    }
    const std::vector<Interval> within = pieces(factor_.members());
    const Crossing crossing = first_crossing(reached(among), step, within);
    const double length = std::min(crossing.length, 1.0);
    for (Index i = 0; i < step.size(); ++i)
      reached[among[i]] = within[i].nearest(reached[among[i]] + (length * step[i]));
    if (crossing.length > 1) break;
    reached[among[crossing.place]] = crossing.end;
    down *= 1 - length;
    erase_entry(down, crossing.place);
    factor_.remove(crossing.place);
    poll_for_cancellation();
  }
  // At a tie, rounding can leave a tiny gap whose effect on the slope is lost: close it.
  set_all(members, at(members).unaryExpr([&](Index j) {
    const Interval bounds = penalty_.bounds(j);
    for (const double end : {bounds.low, bounds.high}) {
      if (std::abs(reached[j] - end) * curvature(j) < noise(j) / 8) return end;
    }
    const bool lost = std::abs(reached[j]) * curvature(j) < 1e-13 * penalty_.l1[j];
    return lost ? bounds.nearest(0) : reached[j];
  }));
  drop_pinned();
}

void CoordinateDescent::drop_pinned() {
  for (Index place = factor_.size() - 1; place >= 0; --place) {
    if (is_pinned(factor_.members()[place])) factor_.remove(place);
  }
}

void CoordinateDescent::update_factor() {
  // The variables most likely to stay come first, since removing an early column costs the most.
  Indices wanted = support();
  const auto weight = [&](Index j) {
    return penalty_.is_smooth(j) ? kInfinity : square(point_[j]) * curvature(j);
  };
  const auto sort_wanted = [&] {
    std::ranges::sort(wanted, {}, [&](Index j) { return std::pair(-weight(j), j); });
  };
  const Index staying =
      std::ranges::count_if(factor_.members(), [&](Index j) { return !is_pinned(j); });
  if (model_->hessian() != nullptr &&
      factor_.size() + count_of(wanted) - (2 * staying) > 4 + (count_of(wanted) / 8)) {
    sort_wanted();
    Matrix block = (*model_->hessian())(at(wanted), at(wanted));
    block.diagonal() += Vector(penalty_.ridge(at(wanted)));
    const Vector floors = kDoubtfulPivot * block.diagonal();  // admit() looks at those below.
    Factor fresh = cholesky(std::move(block), floors);
    for (Index& j : fresh.kept) j = wanted[j];
    factor_ = ActiveFactor(std::move(fresh));
    stale_.reset(penalty_.ridge);
  }
  drop_pinned();
  std::vector<bool> member(point_.size());
  for (const Index j : factor_.members()) member[j] = true;
  std::erase_if(wanted, [&](Index j) { return member[j]; });
  sort_wanted();
  for (const Index j : wanted) admit(j);
}

ActiveFactor::Explained CoordinateDescent::explain(const ActiveFactor& factor, Index j) const {
  const Matrix* root = model_->root();
  ActiveFactor::Explained column;
  if (root == nullptr) {
    column = factor.explain(model_->hessian()->col(j)(at(factor.members())), curvature(j));
  } else {
    Vector values = Vector::Zero(root->rows() + root->cols());
    values.head(root->rows()) = root->col(j);
    values[root->rows() + j] = std::sqrt(penalty_.ridge[j]);
    column = factor.explain(std::move(values));
  }
  if (column.dependent || column.pivot > kDoubtfulPivot * curvature(j)) return column;
  // If the members must cancel to explain the column, they leave that much more rounding behind.
  const Vector norms =
      at(factor.members()).unaryExpr([&](Index k) { return std::sqrt(curvature(k)); });
  const double terms = factor.backward(column.above).cwiseProduct(norms).squaredNorm();
  column.dependent =
      column.pivot <= terms * (root == nullptr ? 100 * kEpsilon : square(100 * kEpsilon));
  return column;
}

// Adds j to the factor. If j depends on the members, the objective is linear along that dependency,
// so the point first moves downhill along it until j or a member is pinned.
void CoordinateDescent::admit(Index j) {
  while (!is_pinned(j)) {
    const ActiveFactor::Explained column = explain(factor_, j);
    if (!column.dependent) return append(j, column);
    Indices among = factor_.members();
    among.push_back(j);
    const Index last = factor_.size();
    Vector step(last + 1);
    step << -factor_.backward(column.above), 1;
    if (point_[j] < 0) step = -step;
    std::vector<Interval> within = pieces(among);
    within[last] = penalty_.side(j, point_[j] > 0);  // even an unpenalised j is to stop at zero
    // The dependency is known only so well, and a doubtful gain is no reason to keep j.
    const Vector gains = step.cwiseProduct(descent(among));
    const double rounding =
        step.cwiseAbs().dot(Vector(at(among).unaryExpr([&](Index k) { return noise(k); })));
    Crossing crossing = first_crossing(point_(at(among)), step, within);
    // Only a Hessian can take for dependent a column that has an endless gain. A root sees better.
    if (gains.sum() <= rounding + (1e-6 * gains.lpNorm<1>()) ||
        (crossing.place < 0 && model_->root() != nullptr)) {
      step = -step;
      crossing = first_crossing(point_(at(among)), step, within);
    }
    if (crossing.place < 0) return append(j, column);
    for (Index i = 0; i <= last; ++i) {
      const double moved = within[i].nearest(point_[among[i]] + (crossing.length * step[i]));
      set(among[i], i == crossing.place ? crossing.end : moved);
    }
    drop_pinned();
  }
}

double CoordinateDescent::condition() {
  if (factor_.size() == 0) return 1;  // conjugate gradients were quick, or there is no support
  return factor_.inverse_norm(member_norms());
}

Ties CoordinateDescent::ties() {
  const auto rates = [&](Index j) { return penalty_.rates(j, point_[j], model_->slope(j)); };
  const Indices tied = indices_where(can_factor() ? point_.size() : 0, [&](Index j) {
    const double slack = penalty_.l1[j] > 0 ? 1e-9 * penalty_.l1[j] : 100 * noise(j);
    return is_pinned(j) && std::isfinite(slack) && rates(j).least() <= slack;
  });
  if (tied.empty()) return {};
  update_factor();
  Ties ties{Matrix::Zero(point_.size(), count_of(tied)), pieces(first_indices(point_.size())),
            Vector(point_.size())};
  for (Index j = 0; j < point_.size(); ++j) ties.norms[j] = std::sqrt(curvature(j));
  Index count = 0;
  ActiveFactor all = factor_;
  for (const Index j : tied) {
    if (point_[j] == 0) ties.pieces[j] = penalty_.piece(j, rates(j).falling - rates(j).rising);
    const ActiveFactor::Explained column = explain(all, j);
    if (!column.dependent) {
      all.append(j, column);
      continue;
    }
    const Vector parts = all.backward(column.above);
    for (Index i = 0; i < parts.size(); ++i) {
      const Index member = all.members()[i];
      if (square(parts[i]) * curvature(member) > 1e-16 * curvature(j))
        ties.directions(member, count) = -parts[i] / ties.norms[j];
    }
    ties.directions(j, count++) = ties.norms[j] > 0 ? 1 / ties.norms[j] : 1;
  }
  ties.directions = ties.directions.leftCols(count).eval();
  return ties;
}

}  // namespace lmfast
