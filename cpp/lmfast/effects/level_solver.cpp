#include "lmfast/effects/level_solver.hpp"

#include <numeric>

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

// Conjugate gradients resolve a factor of so few levels, however they are connected.
constexpr Index kFewLevels = 64;
// Factoring the blocks and then converging takes about as long as this many plain iterations.
constexpr double kIterationsWorthFactoring = 40;
// Every solve cuts its first residual by this much, so that a Newton step is never lost.
constexpr double kLeastReduction = 1e-4;

Eigen::ArrayXd inverses_of(const Eigen::ArrayXd& totals) {
  return (totals > 1e-290).select(totals.inverse(), 0);
}

Quad dots(const Quads& a, const Quads& b) {
  Quad sums = Quad::Zero();
  for (Index j = 0; j < a.cols(); ++j) sums += a.col(j) * b.col(j);
  return sums;
}

}  // namespace

LevelSolver::LevelSolver(const Cells& cells, bool weighted) {
  const Index factors = cells.codes.rows();
  const Index top =
      std::ranges::max(first_indices(factors), {}, [&](Index f) { return cells.levels_in_use(f); });
  top_ = cells.levels(top);
  other_levels_ = cells.starts.back() - top_.count;
  for (Index f = 0; f < factors; ++f) {
    if (f != top)
      others_.push_back({cells.starts[f] - (f > top ? top_.count : 0), cells.levels(f).count});
  }

  // This is a counting sort.
  starts_.assign(top_.count + 1, 0);
  for (Index cell = 0; cell < cells.size(); ++cell)
    starts_[cells.codes(top, cell) - top_.first + 1] += Code{cells.flags[cell] != 0};
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  cells_.resize(factors - 1, starts_.back());
  order_.resize(weighted ? starts_.back() : 0);
  std::vector<Code> next = starts_;
  for (Code cell = 0; (weighted || factors > 1) && cell < cells.size(); ++cell) {
    if (cells.flags[cell] == 0) continue;
    const Code place = next[cells.codes(top, cell) - top_.first]++;
    for (Index f = 0; f < top; ++f) cells_(f, place) = cells.codes(f, cell);
    for (Index f = top + 1; f < factors; ++f)
      cells_(f - 1, place) = cells.codes(f, cell) - static_cast<Code>(top_.count);
    if (weighted) order_[place] = cell;
  }
  if (weighted) return;
  const Eigen::ArrayXd rows =
      Eigen::Map<const Eigen::ArrayX<Code>>(cells.rows.data(), count_of(cells.rows)).cast<double>();
  top_inverses_ = inverses_of(rows.segment(top_.first, top_.count));
  other_inverses_.resize(other_levels_);
  other_inverses_ << inverses_of(rows.head(top_.first)),
      inverses_of(rows.tail(rows.size() - top_.end()));
}

void LevelSolver::weigh(const Factors& factors, const Weights& weights) {
  if (order_.empty()) return;
  const Vector merged = factors.codes.source() != nullptr ? cell_weights(factors, weights) : Vector();
  weights_.resize(count_of(order_));
  for_each_index(weights_.size(), 30, [&](Index k) {
    weights_[k] = merged.size() > 0 ? merged[order_[k]] : weights[order_[k]];
  });
  add_up_weights();
  blocks_.reset();
}

void LevelSolver::add_up_weights() {
  Eigen::ArrayXd top_totals(top_.count);
  const double cells_per_group = static_cast<double>(cells_.cols()) / static_cast<double>(top_.count);
  const Partition tasks(top_.count, 1, 20 * cells_per_group, merge_cost(other_levels_));
  other_inverses_ = inverses_of(reduce(tasks, [&](RowRange groups) {
    Eigen::ArrayXd totals = Eigen::ArrayXd::Zero(other_levels_);
    for (Index g = groups.first; g < groups.end(); ++g) {
      top_totals[g] = weights_.segment(starts_[g], starts_[g + 1] - starts_[g]).sum();
    }
    for (Index cell = starts_[groups.first]; cell < starts_[groups.end()]; ++cell) {
      for (const Code level : cells_.col(cell)) totals[level] += weights_[cell];
    }
    return totals;
  }));
  top_inverses_ = inverses_of(top_totals);
}

// `Others` is the number of other factors, or 3 for any more than two.
template <int Others, bool Weighted>
void LevelSolver::sweep_groups(RowRange groups, const Quads& x, Quads* top, bool finishing,
                               Quads& sums) const {
  const Index others = Others < 3 ? Others : cells_.rows();
  const Code* codes = cells_.data();
  const double* weights = weights_.data();
  const double* values = x.data();
  double* out = sums.data();
  const auto sum_at = [=](Index cell) {
    Quad sum = Quad::Map(values + (Index{4} * codes[cell * others]));
    for (Index f = 1; f < others; ++f) sum += Quad::Map(values + (Index{4} * codes[(cell * others) + f]));
    return sum;
  };
  const auto weighed = [=](Index cell, const Quad& value) -> Quad {
    if constexpr (Weighted) return weights[cell] * value;
    return value;
  };
  for (Index g = groups.first; g < groups.end(); ++g) {
    const Index first = starts_[g];
    const Index end = starts_[g + 1];
    Quad effect = top != nullptr ? Quad(top->col(top_.first + g)) : Quad::Zero();
    for (Index cell = first; cell < end; ++cell) effect -= weighed(cell, sum_at(cell));
    effect *= top_inverses_[g];
    if (finishing) {
      top->col(top_.first + g) = effect;
      continue;
    }
    for (Index cell = first; cell < end; ++cell) {
      const Quad fitted = weighed(cell, sum_at(cell) + effect);
      for (Index f = 0; f < others; ++f)
        Quad::Map(out + (Index{4} * codes[(cell * others) + f])) += fitted;
    }
  }
}

// Gives the other levels the effects x, and the eliminated ones those that then meet their part of
// `top`, which is 0 if null. Returns the other levels' part of DᵀWD·a, so that without `top` it is
// S·x. If `finishing`, it writes the eliminated levels' effects to `top` instead.
Quads LevelSolver::sweep(const Quads& x, Quads* top, bool finishing) const {
  const Index levels = finishing ? 0 : other_levels_;
  const double group_cost = 30 * static_cast<double>(cells_.size()) / static_cast<double>(top_.count);
  return reduce(Partition(top_.count, 1, group_cost, merge_cost(4 * levels)), [&](RowRange groups) {
    Quads sums = Quads::Zero(4, levels);
    simd::with_size<3>(cells_.rows(), [&]<int Others>() {
      if (order_.empty()) return sweep_groups<Others, false>(groups, x, top, finishing, sums);
      sweep_groups<Others, true>(groups, x, top, finishing, sums);
    });
    return sums;
  });
}

// Each eliminated level was the centre of a star, whose points are the levels that its cells have.
void LevelSolver::factor_blocks() {
  blocks_.emplace(other_levels_);
  std::vector<LaplacianFactor::Edge> star;
  for (Index f = 0; f < count_of(others_); ++f) {
    for (Index g = 0; others_[f].count > kFewLevels && g < top_.count; ++g) {
      const auto levels = cells_.row(f).segment(starts_[g], starts_[g + 1] - starts_[g]);
      if (levels.size() == 0 || (levels.array() == levels[0]).all()) continue;
      star.clear();
      for (Index k = 0; k < levels.size(); ++k)
        star.push_back({levels[k], order_.empty() ? 1 : weights_[starts_[g] + k]});
      blocks_->add_star(star);
    }
  }
  blocks_->factor();
}

Quads LevelSolver::precondition(const Quads& residual) const {
  Quads z = residual;
  if (blocks_) blocks_->solve(z);
  for (const RowRange levels : others_) {
    if (blocks_ && levels.count > kFewLevels) continue;
    for (Index j = levels.first; j < levels.end(); ++j) z.col(j) = residual.col(j) * other_inverses_[j];
  }
  return z;
}

// With a good preconditioner M, the squared error is about rᵀ·M⁻¹·r for the residual r.
Quad LevelSolver::conjugate_gradients(Quads residual, const Accuracy& accuracy, Quads& x) {
  if (poorly_connected_ && !blocks_) factor_blocks();
  Quads direction = precondition(residual);
  Quad squares = dots(residual, direction);
  const Quad targets = (accuracy.tolerance * accuracy.sizes)
                           .min(kLeastReduction * squares.sqrt())
                           .max(accuracy.floors)
                           .square();
  Quad least = squares;
  Eigen::Array<bool, 4, 1> active = squares > targets;
  Index iteration = 0;
  for (; active.any(); ++iteration) {
    if (iteration > 1000 + (10 * other_levels_))
      throw InvalidInput("the absorbed effects cannot be resolved; do the weights differ hugely?");
    const Quads image = sweep(direction);
    const Quad curvature = dots(direction, image);
    active = active && curvature > 0;
    const Quad length = active.select(squares / curvature, 0);
    x += direction.colwise() * length;
    residual -= image.colwise() * length;
    const Quads z = precondition(residual);
    const Quad before = std::exchange(squares, dots(residual, z));
    direction = z + (direction.colwise() * Quad(active.select(squares / before, 0)));
    // S is singular, so a residual that is only rounding would be driven off along its null space.
    least = least.min(squares);
    const auto turned = least < (1e-12 * accuracy.sizes).square() && squares > 100 * least;
    active = active && squares > targets && !turned;

    const auto left = (targets / squares).log() / (squares / before).min(0.99).log();
    if (!poorly_connected_ && iteration >= 2 && (active && left > kIterationsWorthFactoring).any()) {
      poorly_connected_ = true;
      return conjugate_gradients(std::move(residual), accuracy, x);
    }
    poll_for_cancellation();
  }
  return squares.max(0.0).sqrt() * static_cast<double>(1 + iteration);
}

Quad LevelSolver::solve(Quads& b, const Accuracy& accuracy) {
  if (others_.empty()) {
    b.rowwise() *= top_inverses_.transpose();
    return Quad::Zero();
  }
  const Index later = b.cols() - top_.end();
  Quads x = Quads::Zero(4, other_levels_);
  Quads residual = -sweep(x, &b);
  residual.leftCols(top_.first) += b.leftCols(top_.first);
  residual.rightCols(later) += b.rightCols(later);
  const Quad errors = conjugate_gradients(std::move(residual), accuracy, x);
  sweep(x, &b, true);
  b.leftCols(top_.first) = x.leftCols(top_.first);
  b.rightCols(later) = x.rightCols(later);
  return errors;
}

}  // namespace lmfast
