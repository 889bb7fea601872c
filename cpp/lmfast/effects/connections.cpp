#include "lmfast/effects/connections.hpp"

#include <numeric>

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {
namespace {

// A Gram matrix of so many levels is factored in about ten milliseconds.
constexpr Index kMaxLevelsForExactRank = 1000;

// Union and find, with path halving.
class DisjointSets {
 public:
  explicit DisjointSets(Index size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  Code find(Code item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }

  // Returns whether they were apart.
  bool join(Code a, Code b) {
    a = find(a);
    b = find(b);
    parents_[std::max(a, b)] = std::min(a, b);
    return a != b;
  }

 private:
  std::vector<Code> parents_;
};

// For each factor and column of clusters, the cluster of each level. It is empty if one has two.
struct Nesting {
  std::vector<std::vector<Code>> clusters;

  void operator+=(const Nesting& other) {
    for (Index k = 0; k < count_of(clusters); ++k) {
      std::vector<Code>& own = clusters[k];
      if (other.clusters[k].empty()) own.clear();
      for (Index level = 0; level < count_of(own); ++level) {
        const Code theirs = other.clusters[k][level];
        if (theirs != kNone && !assign(own[level], theirs)) own.clear();
      }
    }
  }

  static bool assign(Code& held, Code cluster) {
    const Code before = std::exchange(held, cluster);
    return before == kNone || before == cluster;
  }
  static auto members(auto& self) { return std::tie(self.clusters); }
};

std::vector<Code> cluster_of_each_level(const ArrayView& codes, Index levels,
                                        const ArrayView& cluster, const Weights& weights) {
  if (codes.data == cluster.data && codes.row_stride == cluster.row_stride) {
    std::vector<Code> same(levels);
    std::iota(same.begin(), same.end(), 0);
    return same;
  }
  std::vector<Code> found(levels, kNone);
  std::array<Code, kMaxBlockRows> level{};
  std::array<Code, kMaxBlockRows> own{};
  std::array<double, kMaxBlockRows> weight{};
  for (Index first = 0; first < codes.rows; first += kMaxBlockRows) {
    const RowRange rows{first, std::min(kMaxBlockRows, codes.rows - first)};
    read_codes(codes, rows, 0, level.data());
    read_codes(cluster, rows, 0, own.data());
    weights.read(rows, weight.data());
    for (Index i = 0; i < rows.count; ++i) {
      if (weight[i] > 0 && !Nesting::assign(found[level[i]], own[i])) return {};
    }
  }
  return found;
}

Nesting find_nesting(const Factors& factors, const ArrayView& cluster, const Weights& weights) {
  if (Source* source = cluster.source())
    return source->run<find_nesting>(factors, cluster, weights);
  Nesting found;
  for (Index f = 0; f < factors.count(); ++f) {
    for (Index way = 0; way < cluster.cols; ++way) {
      found.clusters.push_back(cluster_of_each_level(factors.codes.column(f),
                                                     factors.starts[f + 1] - factors.starts[f],
                                                     cluster.column(way), weights));
    }
  }
  return found;
}

}  // namespace

// The levels of the smaller factor are joined whenever one of the larger meets two of them. On
// crossed factors they are all one set after a few rows.
const Connections::Sets& Connections::sets(Index f, Index g) {
  if (std::pair(cells_.levels(f).count, f) < std::pair(cells_.levels(g).count, g)) std::swap(f, g);
  Sets& found = sets_[{f, g}];
  if (found.count > 0) return found;
  const Index levels = cells_.starts.back();
  DisjointSets joined(levels);
  std::vector<Code> partners(levels, kNone);
  Index apart = cells_.levels_in_use(g);
  for (Index cell = 0; cell < cells_.size() && apart > 1; ++cell) {
    if (cells_.flags[cell] == 0) continue;
    const Code level = cells_.codes(g, cell);
    const Code before = std::exchange(partners[cells_.codes(f, cell)], level);
    if (before != kNone && before != level && joined.join(before, level)) --apart;
  }
  found.of_level.assign(levels, kNone);
  for (auto level = static_cast<Code>(cells_.starts[g]); level < cells_.starts[g + 1]; ++level) {
    if (cells_.cells_in(level) == 0) continue;
    const Code first = joined.find(level);
    found.of_level[level] =
        first == level ? static_cast<Code>(found.count++) : found.of_level[first];
  }
  for (Index level = cells_.starts[f]; level < cells_.starts[f + 1]; ++level) {
    if (cells_.cells_in(level) > 0)
      found.of_level[level] = apart == 1 ? 0 : found.of_level[partners[level]];
  }
  return found;
}

// Each other factor spans the indicators of its sets with f. Those sets are themselves factors,
// whose rows are the levels of f, so the rank that they span together is found in the same way.
Index Connections::shared_rank(Index f, std::span<const Index> others) {
  std::vector<const Sets*> divided;
  for (const Index g : others) {
    if (sets(f, g).count > 1) divided.push_back(&sets(f, g));
  }
  if (divided.size() < 2) return divided.empty() ? 1 : divided[0]->count;
  const RowRange levels = cells_.levels(f);
  Cells inner{Codes::Zero(count_of(divided), levels.count), {}, {0}};
  for (Index k = 0; k < levels.count; ++k)
    inner.flags.push_back(cells_.cells_in(levels.first + k) > 0 ? Cells::kRow : 0);
  for (Index d = 0; d < count_of(divided); ++d) {
    for (Index k = 0; k < levels.count; ++k) {
      inner.codes(d, k) =
          static_cast<Code>(inner.starts[d] + std::max(divided[d]->of_level[levels.first + k], 0));
    }
    inner.starts.push_back(inner.starts[d] + divided[d]->count);
  }
  inner.count_by_level();
  return Connections(inner).rank();
}

// The largest factor cancels from the difference of two cells in one of its levels, and such
// differences span all that the other factors add to it. Usually a few already reach the bound.
Index Connections::exact_rank(const Indices& factors, Index bound) const {
  const Index top = factors[0];
  const auto others = std::span(factors).subspan(1);
  Indices shifts;
  Index size = 0;
  for (const Index f : others) {
    shifts.push_back(size - cells_.starts[f]);
    size += cells_.levels(f).count;
  }
  if (size > kMaxLevelsForExactRank) return bound;
  Matrix gram = Matrix::Zero(size, size);
  const auto rank = [&] {
    return cells_.levels_in_use(top) + cholesky(gram, 1e-9 * gram.diagonal()).rank();
  };
  std::vector<Code> last_cells(cells_.starts.back(), kNone);
  Indices places(2 * others.size());
  Index next_check = 16 * size;
  for (Index cell = 0, differences = 0; cell < cells_.size(); ++cell) {
    if (cells_.flags[cell] == 0) continue;
    const Code before = std::exchange(last_cells[cells_.codes(top, cell)], static_cast<Code>(cell));
    if (before == kNone) continue;
    for (Index k = 0; k < count_of(places); ++k)
      places[k] = cells_.codes(others[k / 2], k % 2 == 0 ? cell : before) + shifts[k / 2];
    for (Index a = 0; a < count_of(places); ++a) {
      for (Index b = 0; b < count_of(places); ++b)
        gram(places[b], places[a]) += (a + b) % 2 == 0 ? 1 : -1;
    }
    if (++differences < next_check) continue;
    if (rank() == bound) return bound;
    next_check *= 8;
  }
  return rank();
}

Index Connections::rank(Indices factors) {
  std::ranges::sort(factors, {}, [&](Index f) { return std::pair(-cells_.levels(f).count, f); });
  Index bound = 0;
  for (Index k = 0; k < count_of(factors); ++k) {
    bound += cells_.levels_in_use(factors[k]);
    if (k > 0) bound -= shared_rank(factors[k], std::span(factors).first(k));
  }
  return factors.size() < 3 ? bound : exact_rank(factors, bound);
}

void Connections::normalize(Matrix& effects) {
  for (Index g = cells_.codes.rows() - 1; g > 0; --g) {
    const Index f =
        std::ranges::max(first_indices(g), {}, [&](Index k) { return sets(k, g).count; });
    const Sets& linked = sets(f, g);
    Matrix moved(effects.rows(), linked.count);
    for (Index level = cells_.starts[g + 1] - 1; level >= cells_.starts[g]; --level) {
      if (linked.of_level[level] != kNone) moved.col(linked.of_level[level]) = effects.col(level);
    }
    for (Index level = 0; level < effects.cols(); ++level) {
      const double sign = level < cells_.starts[g] ? 1 : -1;
      if (linked.of_level[level] != kNone)
        effects.col(level) += sign * moved.col(linked.of_level[level]);
    }
  }
}

Vector Connections::marks() {
  Vector marks = Vector::Zero(cells_.starts.back());
  Index draws = 0;
  for (Index g = 1; g < cells_.codes.rows(); ++g) {
    for (Index f = 0; f < g; ++f) {
      const Sets& linked = sets(f, g);
      for (Index level = 0; linked.count > 1 && level < marks.size(); ++level) {
        if (linked.of_level[level] == kNone) continue;
        const double mark = std::floor(0x1p44 * pseudo_random(draws + linked.of_level[level]));
        marks[level] += level < cells_.starts[g] ? mark : -mark;
      }
      draws += linked.count;
    }
  }
  return marks;
}

std::vector<bool> nested_in_clusters(const Factors& factors, const ArrayView& cluster,
                                     const Weights& weights) {
  const Nesting found = find_nesting(factors, cluster, weights);
  std::vector<bool> nested(factors.count());
  for (Index k = 0; k < count_of(found.clusters); ++k) {
    if (!found.clusters[k].empty()) nested[k / cluster.cols] = true;
  }
  return nested;
}

}  // namespace lmfast
