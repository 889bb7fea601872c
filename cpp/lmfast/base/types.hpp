#pragma once

#include <Eigen/Core>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

namespace lmfast {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using Indices = std::vector<Index>;
using MatrixRef = Eigen::Ref<Matrix>;
using ConstMatrixRef = Eigen::Ref<const Matrix>;

// The subscript for every row or column, which Eigen 5 moved to another namespace.
#if EIGEN_VERSION_AT_LEAST(5, 0, 0)
static const auto& kAll = Eigen::placeholders::all;
#else
static const auto& kAll = Eigen::all;
#endif

inline constexpr double kHalfEpsilon = 0x1p-10;
inline constexpr double kFloatEpsilon = std::numeric_limits<float>::epsilon();
inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct RowRange {
  Index first = 0;
  Index count = 0;

  [[nodiscard]] Index end() const { return first + count; }
};

// A base for classes that others point into, or that point into themselves.
struct Uncopyable {
  Uncopyable() = default;
  Uncopyable(const Uncopyable&) = delete;
  Uncopyable& operator=(const Uncopyable&) = delete;
};

// A fault in the caller's data. The message names the argument; Python sees a ValueError.
struct InvalidInput : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// A fault in one row. A caller that left rows out can put its own number for it into the message.
struct InvalidRow : InvalidInput {
  InvalidRow(const std::string& before, Index number, const std::string& after)
      : InvalidInput(before + std::to_string(number) + after),
        row(number),
        position(before.size()) {}

  Index row;
  std::size_t position;  // of the row's number in the message
};

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }
constexpr double square(double value) { return value * value; }

template <class Container>
Index count_of(const Container& items) {
  return static_cast<Index>(items.size());
}

// Indices as an Eigen subscript. A std::vector would be copied into every expression.
inline auto at(const Indices& indices) {
  return Eigen::Map<const Eigen::Array<Index, Eigen::Dynamic, 1>>(indices.data(),
                                                                  count_of(indices));
}

// Views a matrix as one vector, in column order.
inline Eigen::Map<Vector> flat(Matrix& values) { return {values.data(), values.size()}; }
inline Eigen::Map<const Vector> flat(const Matrix& values) {
  return {values.data(), values.size()};
}

inline Indices first_indices(Index count) {
  Indices indices(count);
  for (Index i = 0; i < count; ++i) indices[i] = i;
  return indices;
}

// The indices below `count` that pass the test, in rising order.
Indices indices_where(Index count, const auto& test) {
  Indices indices = first_indices(count);
  std::erase_if(indices, std::not_fn(test));
  return indices;
}

// Hashes an index to a number in [0, 1), as a repeatable stand-in for a uniform draw.
inline double pseudo_random(Index index) {
  auto bits = static_cast<std::uint64_t>(index + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 31U)) * 0xBF58476D1CE4E5B9U;
  return static_cast<double>(bits >> 11U) * 0x1p-53;
}

// Fixed values from −½ to ½ that have no pattern, and so lie in no subspace that data could span.
inline Matrix generic_matrix(Index rows, Index cols = 1) {
  return Matrix::NullaryExpr(
      rows, cols, [=](Index i, Index k) { return pseudo_random(((i + rows) * cols) + k) - 0.5; });
}

}  // namespace lmfast
