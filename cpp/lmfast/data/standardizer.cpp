#include "lmfast/data/standardizer.hpp"

#include <algorithm>
#include <array>

#include "lmfast/array/table.hpp"
#include "lmfast/base/reduce.hpp"
#include "lmfast/linalg/folded.hpp"

namespace lmfast {
namespace {

constexpr int kGuessRows = Sketch::kValues;

// One row of positive weight from each ninth of the data.
std::array<Index, kGuessRows> rows_to_guess_from(const Weights& weights) {
  std::array<Index, kGuessRows> picked{};
  const Index rows = weights.rows();
  for (int k = 0; k < kGuessRows; ++k) {
    auto row = static_cast<Index>((k + pseudo_random(k)) * static_cast<double>(rows) / kGuessRows);
    for (Index tried = 0; tried < rows && weights[row] == 0; ++tried) row = (row + 1) % rows;
    picked[k] = row;
  }
  return picked;
}

double median(double a, double b, double c) {
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

// A column's middle (Tukey's ninther of nine values), and the median and largest distances to it.
struct RobustScale {
  template <class Value>
  RobustScale(const Value& value, bool center) {
    std::array<double, kGuessRows> v{};
    const auto middle = [&] {
      return median(median(v[0], v[3], v[6]), median(v[1], v[4], v[7]), median(v[2], v[5], v[8]));
    };
    for (int k = 0; k < kGuessRows; ++k) v[k] = value(k);
    shift = center ? middle() : 0;
    for (double& distance : v) distance = std::abs(distance - shift);
    typical = middle();
    largest = std::ranges::max(v);
  }

  void write_to(Standardizer& coordinates, Index j) const {
    const double spread = typical > 0 ? std::min(largest, 16 * typical) : largest;
    coordinates.shift[j] = shift;
    coordinates.scale[j] = unit_scale(spread > 0 ? spread : std::abs(shift));
  }

  double shift;
  double typical;
  double largest;
};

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

// The largest √w·|x − shift| in each column.
Vector spread_about(const ArrayView& x, const Weights& weights, const Vector& shift) {
  if (Source* source = x.source())
    return source->run<spread_about, keep_larger<Vector>>(x, weights, shift);
  Vector spread = Vector::Zero(x.cols);
  for_each_weighted_row(x, weights, {shift, Vector::Ones(x.cols)}, [&](Index i, const Vector& row) {
    spread = spread.cwiseMax(std::sqrt(weights[i]) * row.cwiseAbs());
  });
  return spread;
}

// How far the mean lies from `origin`, where the weights of all the rows add up to `total`.
Vector mean_from(const ArrayView& x, const Weights& weights, const Vector& origin, double total) {
  if (Source* source = x.source()) return source->run<mean_from>(x, weights, origin, total);
  Vector mean = Vector::Zero(x.cols);
  for_each_weighted_row(x, weights, {origin, Vector::Ones(x.cols)},
                        [&](Index i, const Vector& row) { mean += (weights[i] / total) * row; });
  return mean;
}

Matrix downweighted_weights(const ArrayView& x, const Weights& weights,
                            const Standardizer& typical) {
  Matrix downweighted = Matrix::Zero(x.rows, 1);
  for_each_weighted_row(x, weights, typical, [&](Index i, const Vector& row) {
    const double excess = std::max(1.0, row.lpNorm<Eigen::Infinity>() / kFarOut);
    downweighted(i) = weights[i] / weights.scale() / square(std::min(excess, 1e150));
  });
  return downweighted;
}

Index count_lowered(const ArrayView& lowered, const Weights& weights) {
  if (Source* source = lowered.source()) return source->run<count_lowered>(lowered, weights);
  Index count = 0;
  for (Index i = 0; i < lowered.rows; ++i)
    count += Index{lowered(i) < weights[i] / weights.scale()};
  return count;
}

}  // namespace

Sketch Sketch::of(const ArrayView& x, const Weights& weights) {
  if (Source* source = x.source()) return source->run<of>(x, weights);
  if (weights.positive_rows() == 0) return {Matrix::Zero(kValues, x.cols)};
  const auto rows = rows_to_guess_from(weights);
  Matrix values = x.gather({rows.begin(), rows.end()});
  values = values.array().isFinite().select(values, 0);  // a pass will find and name the others
  for (auto column : values.colwise()) std::sort(column.data(), column.data() + kValues);
  return {std::move(values), weights.positive_rows()};
}

void Sketch::operator+=(const Sketch& other) {
  for (Index j = 0; j < values.cols(); ++j) {
    const Eigen::Vector<double, kValues> own = values.col(j);
    Index passed = 0;
    for (Index a = 0, b = 0, k = 0; k < kValues;) {
      const bool ours = b == kValues || (a < kValues && own[a] <= other.values(b, j));
      const double value = ours ? own[a++] : other.values(b++, j);
      passed += ours ? rows : other.rows;
      while (k < kValues && (2 * k + 1) * (rows + other.rows) <= 2 * passed) values(k++, j) = value;
    }
  }
  rows += other.rows;
}

Standardizer Standardizer::guess(const Sketch& x, bool center) {
  Standardizer result = identity(x.values.cols());
  for (Index j = 0; j < x.values.cols(); ++j)
    RobustScale(x.values.col(j), center).write_to(result, j);
  return result;
}

Standardizer Standardizer::guess(const ArrayView& x, const Weights& weights, bool center) {
  if (x.cols > 0 && x.remote != nullptr) return guess(Sketch::of(x, weights), center);
  Standardizer result = identity(x.cols);
  if (x.cols == 0) return result;
  const auto rows = rows_to_guess_from(weights);
  const auto guess_column = [&](Index j) {
    RobustScale([&](int k) { return x(rows[k], j); }, center).write_to(result, j);
  };
  if (!is_sparse(x)) {
    for_each_index(x.cols, 1000, guess_column);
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
  if (center) {
    // A second step corrects the first, and makes the mean of a constant column exact.
    Vector mean = result.shift;
    for (int step = 0; step < 2; ++step) mean += mean_from(x, weights, mean, weights.total());
    const Eigen::ArrayX<bool> far =
        (mean - result.shift).array().abs() > 2 * spread_about(x, weights, mean).array();
    result.shift = far.select(mean, result.shift).eval();
  }
  const Vector spread = spread_about(x, weights, result.shift);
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

void Standardizer::convert(MatrixRef rows, const Standardizer& from) const {
  const Index first = rows.cols() - scale.size();
  for (Index j = 0; j < scale.size(); ++j) {
    rows.col(first + j) *= scale[j] / from.scale[j];
    if (first > 0) rows.col(first + j) += ((from.shift[j] - shift[j]) * scale[j]) * rows.col(0);
  }
}

// Each new column is ratio·(the old one) + gap·(the ones).
Matrix Standardizer::converted_gram(const Matrix& gram, const Standardizer& from) const {
  Vector ratios = Vector::Ones(gram.cols());
  Vector gaps = Vector::Zero(gram.cols());
  ratios.tail(scale.size()) = scale.cwiseQuotient(from.scale);
  gaps.tail(scale.size()) = (from.shift - shift).cwiseProduct(scale);
  return Matrix::NullaryExpr(gram.rows(), gram.cols(), [&](Index row, Index col) {
    const Index i = row + 1 == gram.rows() && col > row ? col : std::min(row, col);
    const Index j = std::max(row, col);
    const double entry = i == j ? diagonal_entry(gram, j) : gram(i, j);
    return (ratios[i] * ((ratios[j] * entry) + (gaps[j] * gram(0, i)))) +
           (gaps[i] * ((ratios[j] * gram(0, j)) + (gaps[j] * gram(0, 0))));
  });
}

Standardizer Standardizer::followed_by(const Standardizer& others) const {
  Standardizer both = identity(shift.size() + others.shift.size());
  both.shift << shift, others.shift;
  both.scale << scale, others.scale;
  return both;
}

std::optional<DerivedWeights> downweight_far_rows(const ArrayView& x, const Weights& weights,
                                                  bool center) {
  const Sketch sketch = Sketch::of(x, weights);
  Standardizer typical = Standardizer::identity(x.cols);
  for (Index j = 0; j < x.cols; ++j) {
    const RobustScale column(sketch.values.col(j), center);
    typical.shift[j] = column.shift;
    typical.scale[j] = column.typical > 0 ? unit_scale(column.typical) : 0;
  }
  RowValues downweighted =
      RowValues::of<downweighted_weights>(x.source(), x.rows, 1, x, weights, typical);
  const Index far_rows = count_lowered(downweighted.view(), weights);
  if (far_rows == 0 || weights.positive_rows() - far_rows < std::max(far_rows, 2 * x.cols))
    return std::nullopt;
  return DerivedWeights(weights, std::move(downweighted));
}

bool well_standardized(const Matrix& gram, bool intercept) {
  for (Index j = Index{intercept}; j < gram.cols(); ++j) {
    const double squares = diagonal_entry(gram, j);
    if (squares == 0 && gram.col(j).isZero(0)) continue;
    if (!well_standardized(gram(0, 0), intercept ? gram(0, j) : 0, squares)) return false;
  }
  return true;
}

}  // namespace lmfast
