// A cell is a combination of levels. The cells and their weights are all that is needed of the rows
// to solve for the effects, so a source is read once for them and not once for each iteration.
// In memory each row is its own cell, and on a source equal ones are merged.
#pragma once

#include "lmfast/data/factors.hpp"
#include "lmfast/family/family.hpp"

namespace lmfast {

struct Cells {
  // What a cell's rows of positive weight include. A cell with no flag does not count.
  static constexpr std::uint8_t kRow = 1;
  static constexpr std::uint8_t kSecondRow = 2;
  static constexpr std::uint8_t kFloor = 4;    // a row whose loss rises as its score falls far
  static constexpr std::uint8_t kCeiling = 8;  // one whose loss rises as its score grows large

  Codes codes;
  std::vector<std::uint8_t> flags;
  Indices starts;  // as in Factors

  // Each level has a column that counts its cells, those with a floor and those with a ceiling,
  // and lastly sums their numbers, which wraps around.
  Eigen::Array<std::uint32_t, 4, Eigen::Dynamic> tallies;

  static Cells of(const Factors& factors, const Family& family);

  [[nodiscard]] Index size() const { return codes.cols(); }
  [[nodiscard]] RowRange levels(Index f) const { return {starts[f], starts[f + 1] - starts[f]}; }
  [[nodiscard]] Index levels_in_use(Index f) const;

  [[nodiscard]] Index cells_in(Index level) const { return tallies(0, level); }

  // Fills in `tallies`.
  void count_by_level();

  // Removes the levels that their own effect fits perfectly, until none is left: those of one row,
  // and those with no floor or no ceiling. Returns whether there were any.
  bool remove_perfect_levels();
};

// Returns the working weight of each cell of a source, in the order of Cells::of().
Vector cell_weights(const Factors& factors, const Weights& weights);

}  // namespace lmfast
