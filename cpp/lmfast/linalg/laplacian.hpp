// An approximate Cholesky factor of a graph's Laplacian (Gao, Kyng and Spielman, 2023).
//
// Eliminating a node joins all its neighbours to each other. That is done exactly for a few
// neighbours. For many, a random tree with the same expectation stands in for the clique, so the
// factor never fills in. It is a good preconditioner however poorly the graph is connected.
#pragma once

#include <span>

#include "lmfast/base/types.hpp"

namespace lmfast {

// Four right-hand sides at once, with a column for each unknown.
using Quad = Eigen::Array4d;
using Quads = Eigen::Array<double, 4, Eigen::Dynamic>;

class LaplacianFactor {
 public:
  struct Edge {
    std::int32_t node;
    double weight;
  };

  explicit LaplacianFactor(Index nodes) : edges_(nodes), places_(nodes, kAbsent) {}

  // Adds what eliminating one more node would leave, if it had these edges. They may repeat, and
  // are overwritten.
  void add_star(std::vector<Edge>& star);

  // Eliminates every node, those with few neighbours first.
  void factor();

  // Overwrites b with a solution of L·x = b, which is 0 at one node of each connected set.
  void solve(Quads& b) const;

 private:
  static constexpr std::int32_t kAbsent = -1;
  static constexpr std::int32_t kEliminated = -2;

  struct Pivot {
    std::int32_t node;
    double inverse;
    Index end;  // of its entries in shares_
  };

  double merge_repeats(std::vector<Edge>& star);
  void join_neighbours(std::vector<Edge>& star, double total, Index largest_clique);
  void add_edge(std::int32_t a, std::int32_t b, double weight);

  std::vector<std::vector<Edge>> edges_;
  std::vector<std::int32_t> places_;  // of each node in the star at hand
  std::vector<Pivot> pivots_;
  std::vector<Edge> shares_;
  std::vector<double> tails_;
  Index draws_ = 0;
};

}  // namespace lmfast
