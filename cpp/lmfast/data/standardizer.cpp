#include "lmfast/data/standardizer.hpp"

#include <algorithm>
#include <array>

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/table.hpp"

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

// What nine rows show of a column: its middle, and the median and largest distances from that.
struct Glimpse {
  double shift;
  double typical;
  double largest;
};

Glimpse glimpse(const ArrayView& x, Index j, const std::array<Index, kGuessRows>& rows,
                bool center) {
  std::array<double, kGuessRows> v{};
  const auto middle = [&] {
    return median(median(v[0], v[3], v[6]), median(v[1], v[4], v[7]), median(v[2], v[5], v[8]));
  };
  for (int k = 0; k < kGuessRows; ++k) v[k] = x(rows[k], j);
  const double shift = center ? middle() : 0;
  for (double& value : v) value = std::abs(value - shift);
  return {shift, middle(), std::ranges::max(v)};
}

// Calls visit(index, row) for each row of positive weight, with the row in `coordinates`.
template <class Visit>
void for_each_weighted_row(const ArrayView& x, const Weights& weights,
                           const Standardizer& coordinates, const Visit& visit) {
  Vector row(x.cols);
  for (Index i = 0; i < x.rows; ++i) {
    if (weights[i] == 0) continue;
    x.pack({i, 1}, coordinates.shift.data(), coordinates.scale.data(), row.data(), 1);
    visit(i, row);
    if (i % 1024 == 0) poll_for_cancellation();
  }
}

}  // namespace

Standardizer Standardizer::guess(const ArrayView& x, const Weights& weights, bool center) {
  const auto rows = rows_to_guess_from(weights);
  Standardizer result = identity(x.cols);
  const auto guess_column = [&](Index j) {
    const Glimpse column = glimpse(x, j, rows, center);
    const double spread =
        column.typical > 0 ? std::min(column.largest, 16 * column.typical) : column.largest;
    result.shift[j] = column.shift;
    result.scale[j] = unit_scale(spread > 0 ? spread : std::abs(column.shift));
  };
  if (!is_sparse(x)) {
    for (Index j = 0; j < x.cols; ++j) guess_column(j);
    return result;
  }
  // A column with many zeros is near enough to zero already, and stays sparse.
  x.table->for_each_stored(rows[0], [&](Index j, double) {
    if (x.column(j).given() || std::ranges::all_of(rows, [&](Index i) { return x(i, j) != 0; }))
      guess_column(j);
  });
  return result;
}

Standardizer Standardizer::measure(const ArrayView& x, const Weights& weights, bool center) {
  Standardizer result{guess(x, weights, center).shift, Vector::Ones(x.cols)};
  const auto spread_about = [&](const Vector& shift) {
    Vector spread = Vector::Zero(x.cols);
    for_each_weighted_row(x, weights, {shift, result.scale}, [&](Index i, const Vector& row) {
      spread = spread.cwiseMax(std::sqrt(weights[i]) * row.cwiseAbs());
    });
    return spread;
  };
  if (center) {
    // Taken about the heaviest row, the mean is exact for a constant column.
    Index heaviest = 0;
    for (Index i = 0; i < x.rows; ++i) heaviest = weights[i] > weights[heaviest] ? i : heaviest;
    const Vector origin = x.gather({heaviest}).transpose();
    Vector mean = Vector::Zero(x.cols);
    for_each_weighted_row(x, weights, {origin, result.scale}, [&](Index i, const Vector& row) {
      mean += (weights[i] / weights.total()) * row;
    });
    mean += origin;
    const Eigen::ArrayX<bool> far =
        (mean - result.shift).array().abs() > 2 * spread_about(mean).array();
    result.shift = far.select(mean, result.shift).eval();
  }
  const Vector spread = spread_about(result.shift);
  result.scale =
      (spread.array() > 0).select(spread, result.shift.cwiseAbs()).unaryExpr(&unit_scale);
  return result;
}

Matrix Standardizer::to_given(Matrix params) const {
  for (auto column : params.colwise()) {
    auto slopes = column.tail(scale.size());
    if (params.rows() > scale.size()) column[0] -= shift.cwiseProduct(scale).dot(slopes);
    slopes.array() *= scale.array();
  }
  return params;
}

Matrix Standardizer::to_working(Matrix params) const {
  for (auto column : params.colwise()) {
    auto slopes = column.tail(scale.size());
    slopes.array() /= scale.array();
    if (params.rows() > scale.size()) column[0] += shift.cwiseProduct(scale).dot(slopes);
  }
  return params;
}

Vector discount_far_rows(const ArrayView& x, const Weights& weights, bool center) {
  const auto rows = rows_to_guess_from(weights);
  Standardizer typical = Standardizer::identity(x.cols);
  for (Index j = 0; j < x.cols; ++j) {
    const Glimpse column = glimpse(x, j, rows, center);
    typical.shift[j] = column.shift;
    typical.scale[j] = column.typical > 0 ? unit_scale(column.typical) : 0;
  }
  Vector discounted = Vector::Zero(x.rows);
  Index far_rows = 0;
  for_each_weighted_row(x, weights, typical, [&](Index i, const Vector& row) {
    const double excess = std::max(1.0, row.lpNorm<Eigen::Infinity>() / kFarOut);
    discounted[i] = weights[i] / weights.scale() / square(std::min(excess, 1e150));
    far_rows += Index{excess > 1};
  });
  const bool exceptions =
      far_rows > 0 && weights.positive_rows() - far_rows >= std::max(far_rows, 2 * x.cols);
  return exceptions ? discounted : Vector();
}

}  // namespace lmfast
