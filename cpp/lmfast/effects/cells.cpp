#include "lmfast/effects/cells.hpp"

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

Cells each_row(const Factors& factors, const ArrayView& y, const Weights& weights, Edges edges) {
  const Index rows = factors.codes.rows;
  if (rows > std::numeric_limits<Code>::max())
    throw InvalidInput("absorbed effects are limited to 2³¹ − 1 rows at a time");
  constexpr auto kHeld = Cells::kRow | Cells::kFloor | Cells::kCeiling;
  Cells cells{Codes(factors.count(), rows), std::vector<std::uint8_t>(rows, kHeld), factors.starts};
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
    Indices order = first_indices(table.cols());
    std::ranges::inplace_merge(order, order.begin() + own, precedes());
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
  std::ranges::stable_sort(order, merged.precedes());
  merged.merge_equal(order);
  return merged;
}

Code rows_in(std::uint8_t flags) {
  return Code{flags != 0} + Code{(flags & Cells::kSecondRow) != 0};
}

// Removing a cell can leave another level perfect. A level of one row is removed at once, since the
// exclusive or of its cells' numbers is then that of its last. Larger ones wait for a scan.
class Pruner {
 public:
  explicit Pruner(Cells& cells) : cells_(cells), tallies_(cells.rows.size()) {
    for (Code cell = 0; cell < cells.size(); ++cell) count(cell, 1);
  }

  void run() {
    for (bool found = true; found;) {
      for (Code level = 0; level < count_of(tallies_); ++level) note_if_single(level);
      remove_singles();
      found = std::ranges::any_of(tallies_, &Tally::runs_off);
      for (Code cell = 0; found && cell < cells_.size(); ++cell) {
        const auto runs_off = [&](Code level) { return tallies_[level].runs_off(); };
        if (cells_.flags[cell] != 0 && std::ranges::any_of(levels_of(cell), runs_off)) remove(cell);
      }
      poll_for_cancellation();
    }
    std::ranges::transform(tallies_, cells_.rows.begin(), &Tally::rows);
  }

 private:
  struct Tally {
    Code rows = 0;
    Code floors = 0;
    Code ceilings = 0;
    Code last_cell = 0;

    [[nodiscard]] bool runs_off() const { return rows > 0 && (floors == 0 || ceilings == 0); }
  };

  [[nodiscard]] std::span<const Code> levels_of(Code cell) const {
    return {cells_.codes.col(cell).data(), static_cast<std::size_t>(cells_.codes.rows())};
  }

  void count(Code cell, Code sign) {
    const std::uint8_t flags = cells_.flags[cell];
    if (flags == 0) return;
    for (const Code level : levels_of(cell)) {
      Tally& tally = tallies_[level];
      tally.rows += sign * rows_in(flags);
      tally.floors += sign * Code{(flags & Cells::kFloor) != 0};
      tally.ceilings += sign * Code{(flags & Cells::kCeiling) != 0};
      tally.last_cell ^= cell;
    }
  }

  void note_if_single(Code level) {
    if (tallies_[level].rows == 1) singles_.push_back(level);
  }

  void remove(Code cell) {
    count(cell, -1);
    cells_.flags[cell] = 0;
    for (const Code level : levels_of(cell)) note_if_single(level);
  }

  void remove_singles() {
    while (!singles_.empty()) {
      const Tally tally = tallies_[singles_.back()];
      singles_.pop_back();
      if (tally.rows == 1) remove(tally.last_cell);
    }
  }

  Cells& cells_;
  std::vector<Tally> tallies_;
  std::vector<Code> singles_;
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
  cells.count_rows();
  return cells;
}

Index Cells::levels_in_use(Index f) const {
  return std::count_if(rows.begin() + starts[f], rows.begin() + starts[f + 1], std::identity());
}

void Cells::count_rows() {
  rows.assign(starts.back(), 0);
  for_each_index(codes.rows(), 20 * static_cast<double>(size()), [&](Index f) {
    for (Index cell = 0; cell < size(); ++cell) rows[codes(f, cell)] += rows_in(flags[cell]);
  });
}

bool Cells::remove_perfect_levels(Edges edges) {
  if (edges == Edges::none && std::ranges::find(rows, 1) == rows.end()) return false;
  const std::vector<Code> before = rows;
  Pruner(*this).run();
  return rows != before;
}

Vector cell_weights(const Factors& factors, const Weights& weights) {
  return merged_cells(factors, {}, weights, Edges::none).table.row(factors.count());
}

}  // namespace lmfast
