#include "lmfast/data/standardizer.hpp"

#include <algorithm>
#include <array>

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

constexpr int kGuessRows = 9;

// One row of positive weight from each ninth of the data.
std::array<Index, kGuessRows> rows_to_guess_from(const Weights& weights) {
  std::array<Index, kGuessRows> picked{};
  const Index rows = weights.rows();
  for (int k = 0; k < kGuessRows; ++k) {
    auto row = static_cast<Index>((k + scatter(k)) * static_cast<double>(rows) / kGuessRows);
    for (Index tried = 0; tried < rows && weights[row] == 0; ++tried) row = (row + 1) % rows;
    picked[k] = row;
  }
  return picked;
}

double median(double a, double b, double c) {
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

// Calls visit(weight, row) for each row of positive weight, with the row in `coordinates`.
template <class Visit>
void for_each_weighted_row(const ArrayView& x, const Weights& weights,
                           const Standardizer& coordinates, const Visit& visit) {
  Vector row(x.cols);
  for (Index i = 0; i < x.rows; ++i) {
    if (weights[i] == 0) continue;
    x.pack({i, 1}, coordinates.shift.data(), coordinates.scale.data(), row.data(), 1);
    visit(weights[i], row);
    if (i % 1024 == 0) poll_for_cancellation();
  }
}

}  // namespace

Standardizer Standardizer::guess(const ArrayView& x, const Weights& weights, bool center) {
  const auto rows = rows_to_guess_from(weights);
  Standardizer result{Vector(x.cols), Vector(x.cols)};
  for (Index j = 0; j < x.cols; ++j) {
    std::array<double, kGuessRows> v{};
    for (int k = 0; k < kGuessRows; ++k) v[k] = x(rows[k], j);
    const double shift = center ? median(median(v[0], v[3], v[6]), median(v[1], v[4], v[7]),
                                         median(v[2], v[5], v[8]))
                                : 0;
    double spread = 0;
    for (const double value : v) spread = std::max(spread, std::abs(value - shift));
    result.shift[j] = shift;
    result.scale[j] = unit_scale(spread > 0 ? spread : std::abs(shift));
  }
  return result;
}

Standardizer Standardizer::measure(const ArrayView& x, const Weights& weights, bool center) {
  Standardizer result = identity(x.cols);
  if (center) {
    // The mean, taken about the heaviest row so that it is exact for a constant column.
    Index heaviest = 0;
    for (Index i = 0; i < x.rows; ++i) heaviest = weights[i] > weights[heaviest] ? i : heaviest;
    result.shift = x.gather({heaviest}).transpose();
    Vector mean = Vector::Zero(x.cols);
    for_each_weighted_row(x, weights, result, [&](double weight, const Vector& row) {
      mean += (weight / weights.total()) * row;
    });
    result.shift += mean;
  }
  Vector spread = Vector::Zero(x.cols);
  for_each_weighted_row(x, weights, result, [&](double weight, const Vector& row) {
    spread = spread.cwiseMax(std::sqrt(weight) * row.cwiseAbs());
  });
  spread = (spread.array() > 0).select(spread, result.shift.cwiseAbs());
  result.scale = spread.unaryExpr(&unit_scale);
  return result;
}

}  // namespace lmfast
