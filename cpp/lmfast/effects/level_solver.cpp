#include "lmfast/effects/level_solver.hpp"

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/clusters.hpp"

namespace lmfast {
namespace {

// Conjugate gradients soon resolve a factor of so few levels, however they are connected. Its
// Laplacian is worth forming only from few cells.
constexpr Index kFewLevels = 64;
constexpr Index kFewCells = 65536;
// After so many iterations the caller starts afresh, from the residuals of the rows.
constexpr Index kIterationsPerRound = 2000;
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

LevelSolver::LevelSolver(const Cells& cells, bool weighted) : weighted_(weighted) {
  const Index factors = cells.codes.rows();
  const Index top =
      std::ranges::max(first_indices(factors), {}, [&](Index f) { return cells.levels_in_use(f); });
  top_ = cells.levels(top);
  other_levels_ = cells.starts.back() - top_.count;
  for (Index f = 0; f < factors; ++f) {
    if (f != top)
      others_.push_back({cells.starts[f] - (f > top ? top_.count : 0), cells.levels(f).count});
  }

  if (weighted || factors > 1) sort_cells(cells, top);
  if (weighted) return;
  places_.resize(0);
  const Eigen::ArrayXd rows = cells.tallies.row(0).cast<double>();
  top_inverses_ = inverses_of(rows.segment(top_.first, top_.count));
  other_inverses_.resize(other_levels_);
  other_inverses_ << inverses_of(rows.head(top_.first)),
      inverses_of(rows.tail(rows.size() - top_.end()));
}

// This is a counting sort. Only finding the places has to go in order.
void LevelSolver::sort_cells(const Cells& cells, Index top) {
  const Index factors = cells.codes.rows();
  // Neighbouring groups are put in order of size, so that the processor foresees where loops end.
  constexpr Index kNeighbours = 4096;
  constexpr Index kSizes = 64;
  Indices sizes(top_.count);
  for (Index g = 0; g < top_.count; ++g)
    sizes[g] = (g / kNeighbours * kSizes) + std::min(cells.cells_in(top_.first + g), kSizes - 1);
  groups_ = RowsByGroup(sizes, ceil_div(top_.count, kNeighbours) * kSizes).rows;
  starts_.assign(1, 0);
  std::vector<Code> next(top_.count + 1);
  for (const Index g : groups_) {
    next[g] = starts_.back();
    starts_.push_back(next[g] + static_cast<Code>(cells.cells_in(top_.first + g)));
  }
  next.back() = starts_.back();
  places_ = allocate_matrix<Eigen::VectorX<Code>>(cells.size(), 1);
  const Code* codes = cells.codes.data();
  const std::uint8_t* flags = cells.flags.data();
  const auto [first, count] = top_;
  for (Index cell = 0, size = cells.size(); cell < size; ++cell) {
    const bool counts = flags[cell] != 0;
    Code& place = next[counts ? codes[(cell * factors) + top] - first : count];
    places_[cell] = place;
    place += Code{counts};
  }
  const Code end = starts_.back();
  cells_ = allocate_matrix<Codes>(factors - 1, end);
  for_each_task(Partition(cells.size(), 1, 20 * static_cast<double>(factors - 1)),
                [&](RowRange task) {
                  for (Index f = 0; f < factors - 1; ++f) {
                    const Code* own = codes + (f < top ? f : f + 1);
                    const auto shift = static_cast<Code>(f < top ? 0 : count);
                    scatter(task, cells_.data() + f, factors - 1,
                            [=](Index cell) { return own[cell * factors] - shift; });
                  }
                });
  shared_.assign(count, kNone);
  for_each_index(top_.count, 50 * static_cast<double>(factors - 1), [&](Index g) {
    for (Code f = 0; f < factors - 1 && shared_[g] == kNone; ++f) {
      if (cells_agree(g, f)) shared_[g] = f;
    }
  });
}

bool LevelSolver::cells_agree(Index group, Index f) const {
  for (Index cell = starts_[group] + 1; cell < starts_[group + 1]; ++cell) {
    if (cells_(f, cell) != cells_(f, cell - 1)) return false;
  }
  return true;
}

// Writes value(cell) at each cell's place, unless it does not count.
template <class T>
void LevelSolver::scatter(RowRange cells, T* out, Index stride, const auto& value) const {
  constexpr Index kAhead = 24;
  const Code* places = places_.data();
  const Code end = starts_.back();
  const Index last = places_.size() - 1;
  for (Index cell = cells.first; cell < cells.end(); ++cell) {
    __builtin_prefetch(out + (places[std::min(cell + kAhead, last)] * stride));
    if (places[cell] < end) out[places[cell] * stride] = value(cell);
  }
}

void LevelSolver::weigh(const Factors& factors, const Weights& weights) {
  if (!weighted_) return;
  const Vector merged =
      factors.codes.source() != nullptr ? cell_weights(factors, weights) : Vector();
  if (weights_.size() == 0) weights_ = allocate_matrix(starts_.back(), 1);
  for_each_task(Partition(places_.size(), kMaxBlockRows, 30), [&](RowRange task) {
    std::array<double, kMaxBlockRows> block{};
    for_each_block(task, kMaxBlockRows, [&](RowRange cells) {
      if (merged.size() == 0) weights.read(cells, block.data());
      const double* own = merged.size() > 0 ? &merged[cells.first] : block.data();
      scatter(cells, weights_.data(), 1, [=](Index cell) { return own[cell - cells.first]; });
    });
  });
  add_up_weights();
  blocks_.reset();
}

void LevelSolver::add_up_weights() {
  Eigen::ArrayXd top_totals(top_.count);
  const double cells_per_group =
      static_cast<double>(cells_.cols()) / static_cast<double>(top_.count);
  const Partition tasks(top_.count, 1, 20 * cells_per_group, merge_cost(other_levels_));
  other_inverses_ = inverses_of(reduce(tasks, [&](RowRange groups) {
    Eigen::ArrayXd totals = Eigen::ArrayXd::Zero(other_levels_);
    for (Index g = groups.first; g < groups.end(); ++g) {
      top_totals[groups_[g]] =
          weights_.col(0).segment(starts_[g], starts_[g + 1] - starts_[g]).sum();
    }
    for (Index cell = starts_[groups.first]; cell < starts_[groups.end()]; ++cell) {
      for (const Code level : cells_.col(cell)) totals[level] += weights_(cell);
    }
    return totals;
  }));
  top_inverses_ = inverses_of(top_totals);
}

// `Others` is the number of other factors, or 3 for any more than two.
template <int Others, bool Weighted>
void LevelSolver::sweep_groups(RowRange groups, const Quads& x, Sums* top, bool finishing,
                               Quads& sums) const {
  const Index others = Others < 3 ? Others : cells_.rows();
  const Code* codes = cells_.data();
  const double* weights = weights_.data();
  const double* values = x.data();
  double* out = sums.data();
  const auto sum_at = [=](Index cell) {
    Quad sum = Quad::Map(values + (Index{4} * codes[cell * others]));
    for (Index f = 1; f < others; ++f)
      sum += Quad::Map(values + (Index{4} * codes[(cell * others) + f]));
    return sum;
  };
  const auto weighed = [=](Index cell, const Quad& value) -> Quad {
    if constexpr (Weighted) return weights[cell] * value;
    return value;
  };
  const Code* starts = starts_.data();
  const double* inverses = top_inverses_.data();
  double* given = top != nullptr ? top->col(top_.first).data() : nullptr;
  for (Index g = groups.first; g < groups.end(); ++g) {
    const Index first = starts[g];
    const Index end = starts[g + 1];
    // A level that all the cells share gets a sum of 0 from S, so they need not be added to it.
    const Index skipped = given == nullptr ? shared_[g] : kNone;
    if (Others == 1 && skipped != kNone) continue;
    const Index level = groups_[g];
    Quad effect =
        given != nullptr ? Quad(Quad::Map(given + (top->outerStride() * level))) : Quad::Zero();
    for (Index cell = first; cell < end; ++cell) {
      effect -= weighed(cell, sum_at(cell));
      if constexpr (Others > 1) __builtin_prefetch(out + (Index{4} * codes[cell * others]));
    }
    effect *= inverses[level];
    if (finishing) {
      Quad::Map(given + (top->outerStride() * level)) = effect;
      continue;
    }
    for (Index cell = first; cell < end; ++cell) {
      const Quad fitted = weighed(cell, sum_at(cell) + effect);
      for (Index f = 0; f < others; ++f) {
        if (f != skipped) Quad::Map(out + (Index{4} * codes[(cell * others) + f])) += fitted;
      }
    }
  }
}

// Gives the other levels the effects x, and the eliminated ones those that then meet their part of
// `top`, which is 0 if null. Returns the other levels' part of DᵀWD·a, so that without `top` it is
// S·x. If `finishing`, it writes the eliminated levels' effects to `top` instead.
Quads LevelSolver::sweep(const Quads& x, Sums* top, bool finishing) const {
  const Index levels = finishing ? 0 : other_levels_;
  const double group_cost =
      30 * static_cast<double>(cells_.size()) / static_cast<double>(top_.count);
  return reduce(Partition(top_.count, 1, group_cost, merge_cost(4 * levels)), [&](RowRange groups) {
    Quads sums = Quads::Zero(4, levels);
    simd::with_size<3>(cells_.rows(), [&]<int Others>() {
      if (!weighted_) return sweep_groups<Others, false>(groups, x, top, finishing, sums);
      sweep_groups<Others, true>(groups, x, top, finishing, sums);
    });
    return sums;
  });
}

bool LevelSolver::is_factored(RowRange levels) const {
  return levels.count > kFewLevels || cells_.cols() <= kFewCells;
}

// Each eliminated level was the centre of a star, whose points are the levels that its cells have.
void LevelSolver::factor_blocks() {
  blocks_.emplace(other_levels_);
  std::vector<LaplacianFactor::Edge> star;
  for (Index f = 0; f < count_of(others_); ++f) {
    for (Index g = 0; is_factored(others_[f]) && g < top_.count; ++g) {
      if (cells_agree(g, f)) continue;
      star.clear();
      for (Index cell = starts_[g]; cell < starts_[g + 1]; ++cell)
        star.push_back({cells_(f, cell), weighted_ ? weights_(cell) : 1});
      blocks_->add_star(star);
    }
  }
  blocks_->factor();
}

Quads LevelSolver::precondition(const Quads& residual) const {
  Quads z = residual;
  if (blocks_) blocks_->solve(z);
  for (const RowRange levels : others_) {
    if (blocks_ && is_factored(levels)) continue;
    for (Index j = levels.first; j < levels.end(); ++j)
      z.col(j) = residual.col(j) * other_inverses_[j];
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
  for (; active.any() && iteration < kIterationsPerRound; ++iteration) {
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
    if (!poorly_connected_ && iteration >= 1 &&
        (active && left > kIterationsWorthFactoring).any()) {
      poorly_connected_ = true;
      return conjugate_gradients(std::move(residual), accuracy, x);
    }
    poll_for_cancellation();
  }
  return squares.max(0.0).sqrt() * static_cast<double>(1 + iteration);
}

Quad LevelSolver::solve(Sums b, const Accuracy& accuracy) {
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
