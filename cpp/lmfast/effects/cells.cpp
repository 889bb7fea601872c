#include "lmfast/effects/cells.hpp"

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

Cells each_row(const Factors& factors, const ArrayView& y, const Weights& weights, Edges edges) {
  const Index rows = factors.codes.rows;
  if (rows > std::numeric_limits<Code>::max())
    throw InvalidInput("absorbed effects are limited to 2³¹ − 1 rows at a time");
  constexpr auto kHeld = Cells::kRow | Cells::kFloor | Cells::kCeiling;
  Cells cells{allocate_matrix<Codes>(factors.count(), rows), std::vector<std::uint8_t>(rows, kHeld),
              factors.starts};
  for_each_task(Partition(rows, kMaxBlockRows, 20), [&](RowRange task) {
    std::array<double, kMaxBlockRows> weight{};
    std::array<double, kMaxBlockRows> outcome{};
    for_each_block(task, kMaxBlockRows, [&](RowRange block) {
      factors.read(block, &cells.codes(0, block.first));
      if (weights.uniform() && edges == Edges::none) return;
      weights.read(block, weight.data());
      if (edges != Edges::none) y.read(block, outcome.data());
      std::uint8_t* flags = &cells.flags[block.first];
      for (Index i = 0; i < block.count; ++i) {
        const int floor = edges == Edges::none || outcome[i] > 0 ? Cells::kFloor : 0;
        const int ceiling = edges != Edges::classes || outcome[i] < 1 ? Cells::kCeiling : 0;
        flags[i] = weight[i] > 0 ? Cells::kRow | floor | ceiling : 0;
      }
    });
  });
  return cells;
}

// The distinct cells of some chunks, in order. A column has one's levels, weight and flags.
struct MergedCells {
  Matrix table;

  // Keeps each cell once, where `order` sorts the columns.
  void merge_equal(const Indices& order) {
    const Index keys = table.rows() - 2;
    Matrix merged(table.rows(), table.cols());
    Index last = -1;
    for (const Index next : order) {
      if (last < 0 || merged.col(last).head(keys) != table.col(next).head(keys)) {
        merged.col(++last) = table.col(next);
        continue;
      }
      const auto a = static_cast<unsigned>(merged(keys + 1, last));
      const auto b = static_cast<unsigned>(table(keys + 1, next));
      merged(keys, last) += table(keys, next);
      merged(keys + 1, last) = a | b | (a != 0 && b != 0 ? Cells::kSecondRow : 0U);
    }
    table = merged.leftCols(last + 1);
  }

  [[nodiscard]] auto precedes() const {
    return [data = table.data(), size = table.rows()](Index a, Index b) {
      return std::ranges::lexicographical_compare(std::span(data + (a * size), size - 2),
                                                  std::span(data + (b * size), size - 2));
    };
  }

  void operator+=(const MergedCells& other) {
    const Index own = table.cols();
    table.conservativeResize(Eigen::NoChange, own + other.table.cols());
    table.rightCols(other.table.cols()) = other.table;
    const Indices both = first_indices(table.cols());
    Indices order(both.size());
    std::ranges::merge(std::span(both).first(own), std::span(both).subspan(own), order.begin(),
                       precedes());
    merge_equal(order);
  }

  static auto members(auto& self) { return std::tie(self.table); }
};

MergedCells merged_cells(const Factors& factors, const ArrayView& y, const Weights& weights,
                         Edges edges) {
  if (Source* source = factors.codes.source())
    return source->run<merged_cells>(factors, y, weights, edges);
  const Cells cells = each_row(factors, y, weights, edges);
  MergedCells merged{Matrix(factors.count() + 2, cells.size())};
  for (Index i = 0; i < cells.size(); ++i)
    merged.table.col(i) << cells.codes.col(i).cast<double>(), weights[i], cells.flags[i];
  Indices order = first_indices(cells.size());
  std::ranges::sort(order, merged.precedes());
  merged.merge_equal(order);
  return merged;
}

using Tally = simd::Quad<std::uint32_t>;

Tally tally_of(std::uint32_t flags, Index cell) {
  const Tally has = (Tally{Cells::kRow, Cells::kFloor, Cells::kCeiling, Cells::kRow} & flags) != 0;
  return has & Tally{1, 1, 1, static_cast<std::uint32_t>(cell)};
}

void add(Tally tally, std::uint32_t* level) {
  Tally sum;
  std::memcpy(&sum, level, sizeof sum);
  sum += tally;
  std::memcpy(level, &sum, sizeof sum);
}

// Removing a cell can leave another level perfect. A level of one cell is removed at once, since
// the sum of its cells' numbers names that cell. Larger ones wait for a scan.
class Pruner {
 public:
  explicit Pruner(Cells& cells) : cells_(cells), doomed_(cells.tallies.cols()) {}

  // Returns whether it removed any.
  bool run() {
    for (Code level = 0; level < cells_.tallies.cols(); ++level) note_if_single(level);
    do {
      remove_singles();
      poll_for_cancellation();
    } while (remove_larger_levels());
    return removed_;
  }

 private:
  [[nodiscard]] auto levels_of(Index cell) const { return cells_.codes.col(cell); }

  void note_if_single(Code level) {
    if (cells_.cells_in(level) == 1) singles_.push_back(level);
  }

  [[nodiscard]] bool runs_off(Index level) const {
    return cells_.cells_in(level) > 0 &&
           (cells_.tallies(1, level) == 0 || cells_.tallies(2, level) == 0);
  }

  void remove(Index cell) {
    const Tally tally = tally_of(std::exchange(cells_.flags[cell], 0), cell);
    for (const Code level : levels_of(cell)) {
      add(-tally, &cells_.tallies(0, level));
      note_if_single(level);
    }
    removed_ = true;
  }

  void remove_singles() {
    while (!singles_.empty()) {
      const Code level = singles_.back();
      singles_.pop_back();
      if (cells_.cells_in(level) != 1) continue;
      const Index cell = cells_.tallies(3, level);
      if (runs_off(level) || (cells_.flags[cell] & Cells::kSecondRow) == 0) remove(cell);
    }
  }

  bool remove_larger_levels() {
    for (Index level = 0; level < doomed_.size(); ++level) doomed_[level] = runs_off(level);
    if (!doomed_.any()) return false;
    for (Index cell = 0; cell < cells_.size(); ++cell) {
      const auto is_doomed = [&](Code level) { return doomed_[level]; };
      if (std::ranges::any_of(std::span(levels_of(cell).data(), cells_.codes.rows()), is_doomed) &&
          cells_.flags[cell] != 0)
        remove(cell);
    }
    return true;
  }

  Cells& cells_;
  Eigen::ArrayX<bool> doomed_;
  std::vector<Code> singles_;
  bool removed_ = false;
};

}  // namespace

Cells Cells::of(const Factors& factors, const Family& family) {
  const ArrayView y = family.y().column(0);
  Cells cells{.starts = factors.starts};
  if (factors.codes.source() == nullptr) {
    cells = each_row(factors, y, family.weights(), family.edges());
  } else {
    const Matrix table = merged_cells(factors, y, family.weights(), family.edges()).table;
    cells.codes = table.topRows(factors.count()).cast<Code>();
    for (const double flags : table.row(factors.count() + 1))
      cells.flags.push_back(static_cast<std::uint8_t>(flags));
  }
  cells.count_by_level();
  return cells;
}

Index Cells::levels_in_use(Index f) const {
  return (tallies.row(0).segment(starts[f], levels(f).count) > 0).count();
}

void Cells::count_by_level() {
  const Index count = codes.rows();
  const Partition tasks(size(), 1, static_cast<double>(20 * count), merge_cost(2 * starts.back()));
  tallies = reduce(tasks, [&](RowRange task) {
    decltype(tallies) own = decltype(tallies)::Zero(4, starts.back());
    std::uint32_t* out = own.data();
    const std::uint8_t* flag = flags.data();
    const Code* levels = codes.col(task.first).data();
    for (Index cell = task.first; cell < task.end(); ++cell, levels += count) {
      const Tally tally = tally_of(flag[cell], cell);
      for (Index f = 0; f < count; ++f) add(tally, out + (Index{4} * levels[f]));
    }
    return own;
  });
}

bool Cells::remove_perfect_levels() { return Pruner(*this).run(); }

Vector cell_weights(const Factors& factors, const Weights& weights) {
  return merged_cells(factors, {}, weights, Edges::none).table.row(factors.count());
}

}  // namespace lmfast
