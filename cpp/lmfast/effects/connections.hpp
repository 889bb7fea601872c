// How the levels of the factors are connected, and so which effects the data can tell apart.
//
// Where two factors' levels fall into a set that shares no row with the others, a constant can move
// from one factor to the other within that set (Abowd, Creecy and Kramarz, 2002).
#pragma once

#include <map>

#include "lmfast/effects/cells.hpp"

namespace lmfast {

class Connections {
 public:
  explicit Connections(const Cells& cells) : cells_(cells) {}

  // The rank of these factors' indicators. It is exact for two factors, and for more if all but the
  // largest have few levels. Otherwise it misses any dependency that no pair of factors shows.
  Index rank(Indices factors);
  Index rank() { return rank(first_indices(cells_.codes.rows())); }

  // Moves constants among the effects, a column for each level, so that each factor but the first
  // has 0 at its first level in each set. No row's sum changes.
  void normalize(Matrix& effects);

  // Whole numbers for the levels, whose sum is 0 just for those combinations that lie in one set.
  Vector marks();

 private:
  struct Sets {
    Index count = 0;
    std::vector<Code> of_level;  // −1 for other factors' levels, and for those without rows
  };

  const Sets& sets(Index f, Index g);
  Index shared_rank(Index f, std::span<const Index> others);
  [[nodiscard]] Index exact_rank(const Indices& factors, Index bound) const;

  const Cells& cells_;
  std::map<std::pair<Index, Index>, Sets> sets_;
};

// For each factor, whether every level lies within one cluster of some column of `cluster`.
std::vector<bool> nested_in_clusters(const Factors& factors, const ArrayView& cluster,
                                     const Weights& weights);

}  // namespace lmfast
