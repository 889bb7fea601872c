#include "lmfast/linalg/laplacian.hpp"

#include <algorithm>
#include <numeric>

#include "lmfast/base/thread_pool.hpp"

namespace lmfast {
namespace {

// A clique of up to this many nodes always saves more in iterations than its edges cost. Larger
// ones do while they mostly repeat each other's edges, as they do where links are local.
constexpr Index kSmallClique = 4;
constexpr Index kLargeClique = 64;
constexpr Index kMaxGrowthOfEdges = 3;

}  // namespace

// Also drops the edges to eliminated nodes. Returns the total weight.
double LaplacianFactor::merge_repeats(std::vector<Edge>& star) {
  std::int32_t count = 0;
  double total = 0;
  for (const Edge edge : star) {
    std::int32_t& place = places_[edge.node];
    if (place == kEliminated || !(edge.weight > 0)) continue;
    total += edge.weight;
    if (place == kAbsent) {
      star[place = count++] = edge;
    } else {
      star[place].weight += edge.weight;
    }
  }
  star.resize(count);
  for (const Edge& edge : star) places_[edge.node] = kAbsent;
  return total;
}

void LaplacianFactor::add_edge(std::int32_t a, std::int32_t b, double weight) {
  edges_[a].push_back({b, weight});
  edges_[b].push_back({a, weight});
}

// In the tree, each neighbour is joined to a heavier one, drawn in proportion to weight.
void LaplacianFactor::join_neighbours(std::vector<Edge>& star, double total, Index largest_clique) {
  const Index count = count_of(star);
  if (count <= largest_clique) {
    for (Index a = 0; a < count; ++a) {
      for (Index b = 0; b < a; ++b)
        add_edge(star[a].node, star[b].node, star[a].weight * (star[b].weight / total));
    }
    return;
  }
  std::ranges::sort(star, {}, [](Edge edge) { return std::pair(-edge.weight, edge.node); });
  tails_.assign(1, star[0].weight);
  for (Index a = 1; a < count; ++a) {
    const double heavier = tails_.back();
    const auto drawn = std::ranges::lower_bound(tails_, pseudo_random(draws_++) * heavier);
    add_edge(star[a].node, star[drawn - tails_.begin()].node, star[a].weight * (heavier / total));
    tails_.push_back(heavier + star[a].weight);
  }
}

void LaplacianFactor::add_star(std::vector<Edge>& star) {
  const double total = merge_repeats(star);
  join_neighbours(star, total, kSmallClique);
}

void LaplacianFactor::factor() {
  std::vector<std::int32_t> left(edges_.size());
  std::iota(left.begin(), left.end(), 0);
  Index largest_clique = kLargeClique;
  Index first_edges = 0;
  for (Index limit = 0; !left.empty(); limit += 1 + (limit / 4)) {
    Index edges = 0;
    std::erase_if(left, [&](std::int32_t node) {
      const double total = merge_repeats(edges_[node]);
      edges += count_of(edges_[node]);
      if (count_of(edges_[node]) > limit) return false;
      std::vector<Edge> star = std::move(edges_[node]);
      places_[node] = kEliminated;
      for (const Edge& edge : star) shares_.push_back({edge.node, edge.weight / total});
      pivots_.push_back({node, star.empty() ? 0 : 1 / total, count_of(shares_)});
      join_neighbours(star, total, largest_clique);
      return true;
    });
    if (limit == 0) first_edges = edges;
    if (edges > kMaxGrowthOfEdges * first_edges) largest_clique = kSmallClique;
    poll_for_cancellation();
  }
}

void LaplacianFactor::solve(Quads& b) const {
  Index k = 0;
  for (const auto& [node, inverse, end] : pivots_) {
    const Quad value = b.col(node);
    for (; k < end; ++k) b.col(shares_[k].node) += shares_[k].weight * value;
    b.col(node) = inverse * value;
  }
  for (Index p = count_of(pivots_) - 1; p >= 0; --p) {
    Quad value = b.col(pivots_[p].node);
    for (const Index first = p > 0 ? pivots_[p - 1].end : 0; k > first; --k)
      value += shares_[k - 1].weight * b.col(shares_[k - 1].node);
    b.col(pivots_[p].node) = value;
  }
}

}  // namespace lmfast
