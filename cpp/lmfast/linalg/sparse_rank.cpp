// Gaussian elimination takes the emptiest columns first, which fill in least (Markowitz, 1957).
// Once the rest is dense, pivoted QR finishes it.
#include "lmfast/linalg/sparse_rank.hpp"

#include <algorithm>
#include <queue>

#include "lmfast/base/thread_pool.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/linalg/rank.hpp"

namespace lmfast {
namespace {

constexpr double kNegligible = 1e-9;
constexpr Index kMaxDense = 4000;  // The smaller side of what QR is left with.

class Elimination {
 public:
  Elimination(std::vector<SparseRow> rows, Index cols)
      : rows_(std::move(rows)), users_(cols), counts_(cols) {
    for (Index i = 0; i < count_of(rows_); ++i) {
      for (const auto& [j, value] : rows_[i]) users_[j].push_back(i);
      live_rows_ += Index{!rows_[i].empty()};
      entries_ += count_of(rows_[i]);
    }
    for (Index j = 0; j < cols; ++j) {
      counts_[j] = count_of(users_[j]);
      if (counts_[j] > 0) queue_.emplace(counts_[j], j);
    }
  }

  std::optional<Index> rank() {
    constexpr Index kMaxEntries = Index{1} << 25;
    Index found = 0;
    while (!queue_.empty()) {
      const auto [noted, j] = queue_.top();
      if (noted > 8 && (entries_ > kMaxEntries || 8 * entries_ > live_rows_ * count_of(queue_)))
        break;
      queue_.pop();
      // A column whose count has grown since it was queued goes back.
      if (counts_[j] > noted) {
        queue_.emplace(counts_[j], j);
      } else if (counts_[j] > 0) {
        eliminate(j);
        ++found;
      }
      poll_for_cancellation();
    }
    const std::optional<Index> rest = dense_rank();
    return rest ? std::optional(found + *rest) : std::nullopt;
  }

 private:
  [[nodiscard]] double entry(Index i, Index j) const {
    const auto found = std::ranges::lower_bound(rows_[i], j, {}, &SparseRow::value_type::first);
    return found != rows_[i].end() && found->first == j ? found->second : 0;
  }

  // The pivot is the shortest of the rows whose entry is large enough to keep rounding small.
  void eliminate(Index j) {
    Indices users = std::move(users_[j]);
    std::ranges::sort(users);
    users.erase(std::ranges::unique(users).begin(), users.end());
    std::erase_if(users, [&](Index i) { return entry(i, j) == 0; });
    double largest = 0;
    for (const Index i : users) largest = std::max(largest, std::abs(entry(i, j)));
    const Index pivot = std::ranges::min(users, {}, [&](Index i) {
      return std::pair(std::abs(entry(i, j)) < largest / 2, rows_[i].size());
    });
    const double diagonal = entry(pivot, j);
    const SparseRow taken = rows_[pivot];
    replace(pivot, {});
    for (const Index i : users) {
      if (i != pivot) subtract(i, entry(i, j) / diagonal, taken);
    }
  }

  void subtract(Index i, double multiple, const SparseRow& other) {
    SparseRow result;
    result.reserve(rows_[i].size() + other.size());
    auto own = rows_[i].begin();
    for (const auto& [j, value] : other) {
      for (; own != rows_[i].end() && own->first < j; ++own) result.push_back(*own);
      const bool shared = own != rows_[i].end() && own->first == j;
      const double rest = (shared ? (own++)->second : 0) - (multiple * value);
      if (std::abs(rest) <= kNegligible) continue;
      result.emplace_back(j, rest);
      if (!shared) users_[j].push_back(i);
    }
    result.insert(result.end(), own, rows_[i].end());
    replace(i, std::move(result));
  }

  void replace(Index i, SparseRow row) {
    for (const auto& [j, value] : rows_[i]) --counts_[j];
    for (const auto& [j, value] : row) ++counts_[j];
    entries_ += count_of(row) - count_of(rows_[i]);
    live_rows_ -= Index{row.empty()};
    rows_[i] = std::move(row);
  }

  [[nodiscard]] std::optional<Index> dense_rank() const {
    Indices places(counts_.size());
    Index cols = 0;
    for (Index j = 0; j < count_of(counts_); ++j) places[j] = counts_[j] > 0 ? cols++ : -1;
    const Index size = std::min(cols, live_rows_);
    if (size == 0) return 0;
    if (size > kMaxDense || cols * live_rows_ > 4 * kMaxDense * kMaxDense) return std::nullopt;
    Matrix dense = Matrix::Zero(live_rows_, cols);
    Index next = 0;
    for (const SparseRow& row : rows_) {
      for (const auto& [j, value] : row) dense(next, places[j]) = value;
      next += Index{!row.empty()};
    }
    if (cols > live_rows_) dense.transposeInPlace();
    Matrix triangle = Matrix::Zero(size, size);
    append_rows(triangle, dense);
    const double budget = 10 * kNegligible * std::sqrt(static_cast<double>(dense.rows()));
    return reveal_rank(triangle, Vector::Constant(size, budget), 0).factor.rank();
  }

  std::vector<SparseRow> rows_;
  std::vector<Indices> users_;  // the rows that have, or once had, an entry in each column
  Indices counts_;
  Index live_rows_ = 0;
  Index entries_ = 0;
  using Candidate = std::pair<Index, Index>;  // a count and its column
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue_;
};

}  // namespace

std::optional<Index> sparse_rank(std::vector<SparseRow> rows, Index cols) {
  return Elimination(std::move(rows), cols).rank();
}

}  // namespace lmfast
