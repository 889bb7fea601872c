#include "lmfast/data/labels.hpp"

#include <bit>

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

constexpr Index kBlock = 512;
using Buffer = Eigen::Array<double, kBlock, 1>;

class LabelSet {
 public:
  LabelSet() { recent_.fill(kNaN); }

  void add(double label) {
    // A small hash table of recent labels answers for nearly every row.
    double& slot = recent_[(std::bit_cast<std::uint64_t>(label) * 0x9E3779B97F4A7C15U) >> 56U];
    if (slot == label || !usable_) return;
    slot = label;
    constexpr std::size_t kMaxLabels = 4096;
    usable_ = std::abs(label) < 0x1p53 && sorted_.size() < kMaxLabels;
    const auto place = std::ranges::lower_bound(sorted_, label);
    if (place == sorted_.end() || *place != label) sorted_.insert(place, label);
  }

  void operator+=(const LabelSet& other) {
    usable_ = usable_ && other.usable_;
    for (const double label : other.sorted_) add(label);
  }

  [[nodiscard]] std::optional<std::vector<double>> labels() const {
    return usable_ ? std::optional(sorted_) : std::nullopt;
  }

 private:
  std::array<double, 256> recent_{};
  std::vector<double> sorted_;
  bool usable_ = true;
};

}  // namespace

std::optional<std::vector<double>> distinct_labels(const ArrayView& y) {
  const auto collect = [&](RowRange task) {
    LabelSet found;
    Buffer labels;
    for_each_block(task, kBlock, [&](RowRange rows) {
      y.read(rows, labels.data());
      for (const double label : labels.head(rows.count)) found.add(label);
    });
    return found;
  };
  return reduce(Partition(y.rows, kBlock, 16), collect).labels();
}

std::optional<std::pair<std::int64_t, Eigen::ArrayX<std::uint8_t>>> occurring(
    std::span<const std::int64_t> values) {
  std::int64_t least = values[0];
  std::int64_t most = values[0];
  for (const std::int64_t value : values) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  const auto span = static_cast<std::uint64_t>(most) - static_cast<std::uint64_t>(least);
  if (span >= 4 * values.size()) return std::nullopt;
  Eigen::ArrayX<std::uint8_t> flags =
      Eigen::ArrayX<std::uint8_t>::Zero(static_cast<Index>(span) + 1);
  std::uint8_t* out = flags.data();
  for (const std::int64_t value : values) out[value - least] = 1;
  return std::pair(least, std::move(flags));
}

Vector class_totals(const ArrayView& y, const Weights& weights, Index classes) {
  if (Source* source = y.source()) return source->run<class_totals>(y, weights, classes);
  return reduce(Partition(y.rows, kBlock, 16), [&](RowRange task) {
    Vector totals = Vector::Zero(classes);
    Buffer labels;
    Buffer weight;
    for_each_block(task, kBlock, [&](RowRange rows) {
      y.read(rows, labels.data());
      weights.read(rows, weight.data());
      if (classes == 2) {
        totals[0] += (weight * (1 - labels)).head(rows.count).sum();
        totals[1] += (weight * labels).head(rows.count).sum();
      } else {
        for (Index i = 0; i < rows.count; ++i) totals[static_cast<Index>(labels[i])] += weight[i];
      }
    });
    return totals;
  });
}

Matrix weights_by_class(const ArrayView& y, const Weights& weights, const Vector& factors) {
  Matrix products(y.rows, 1);
  for (Index i = 0; i < y.rows; ++i)
    products(i) = weights[i] / weights.scale() * factors[static_cast<Index>(y(i))];
  return products;
}

}  // namespace lmfast
