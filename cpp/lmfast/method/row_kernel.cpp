#include "lmfast/method/row_kernel.hpp"

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;

constexpr double kTolerance = 1e-10;  // of a residual, relative to its right-hand side

// Conjugate gradients on K·u = K·g find the part of g in the range of K. For a generic g, the rest
// is zero in just the rows that take part in no dependency.
Indices rows_with_remainder(const Vector& probe, const std::vector<Packet>& solution) {
  return indices_where(probe.size(),
                       [&](Index i) { return std::abs(probe[i] - solution[i][0]) > 1e-7; });
}

}  // namespace

RowKernel::RowKernel(const Table& x, const Indices& rows, bool intercept)
    : scales_(count_of(rows)) {
  // Each thread takes a share, which must still leave it several entries of a row.
  const int bits = std::clamp(std::ilogb(x.entries_per_row() + 1) - 5, 1, 4);
  const int count = 1 << bits;
  std::vector<std::int32_t> places(x.view().cols, -1);
  std::int32_t used = 0;
  shares_.resize(count, {.rows = {.starts = {0}}, .image = Packets(rows.size())});
  for (Share& share : shares_) {
    const auto expected = static_cast<std::size_t>(1.2 * x.entries_per_row() / count *
                                                   static_cast<double>(rows.size()));
    share.rows.columns.reserve(expected);
    share.rows.values.reserve(expected);
  }
  for (Index i = 0; i < count_of(rows); ++i) {
    double squares = 0;
    x.for_each_stored(rows[i], [&](Index, double value) { squares += square(value); });
    scales_[i] = squares > 0 ? 1 / std::sqrt(squares) : 0;
    x.for_each_stored(rows[i], [&](Index j, double value) {
      if (places[j] < 0) places[j] = used++;
      SparseStorage& own = shares_[places[j] & (count - 1)].rows;
      own.columns.push_back(places[j] >> bits);
      own.values.push_back(value * scales_[i]);
    });
    for (Share& share : shares_) share.rows.starts.push_back(count_of(share.rows.values));
  }
  for (Share& share : shares_) share.slopes.resize(ceil_div(used, count));
  const double typical = scales_.mean();
  scales_ = (scales_.array() > 0).select(scales_, typical > 0 ? typical : 1);
  ones_ = intercept ? Vector(scales_.normalized()) : Vector::Zero(scales_.size());
}

Matrix RowKernel::centred(Matrix values) const {
  for (auto column : values.colwise()) column -= ones_.dot(column) * ones_;
  return values;
}

void RowKernel::multiply(const Packets& v, Packets& out) {
  parallel_for(count_of(shares_), [&](Index k) {
    Share& share = shares_[k];
    const auto [starts, columns, values] = share.rows.rows();
    std::ranges::fill(share.slopes, Packet{});
    Packet* __restrict slopes = share.slopes.data();
    for (Index i = 0; i < count_of(v); ++i) {
      const Packet factor = v[i];
      for (Index e = starts[i], end = starts[i + 1]; e < end; ++e)
        slopes[columns[e]] =
            simd::multiply_add(simd::broadcast(values[e]), factor, slopes[columns[e]]);
    }
    for (Index i = 0; i < count_of(v); ++i) {
      Packet sums[2] = {};
      const auto add = [&](int u, Index e) {
        sums[u] = simd::multiply_add(simd::broadcast(values[e]), slopes[columns[e]], sums[u]);
      };
      Index e = starts[i];
      for (; e + 1 < starts[i + 1]; e += 2) simd::unroll<2>([&](int u) { add(u, e + u); });
      if (e < starts[i + 1]) add(0, e);
      share.image[i] = sums[0] + sums[1];
    }
  });
  Packet along{};
  for (Index i = 0; i < count_of(v); ++i) {
    Packet sum{};
    for (const Share& share : shares_) sum += share.image[i];
    along += ones_[i] * (out[i] = sum);
  }
  for (Index i = 0; i < count_of(v); ++i) out[i] -= ones_[i] * along;
}

// With a `probe` for lane 0, it gives up as soon as that shows a dependency.
bool RowKernel::solve_lanes(Packets residual, Packets& solution, int& iterations,
                            const Vector* probe) {
  const Index size = count_of(residual);
  const auto dot = [&](const Packets& a, const Packets& b) {
    Packet sum{};
    for (Index i = 0; i < size; ++i) sum += a[i] * b[i];
    return sum;
  };
  Packets direction = residual;
  Packets image(size);
  Packet left = dot(residual, residual);
  const Packet enough = square(kTolerance) * left;
  for (; iterations > 0; --iterations) {
    const auto done = left <= enough;
    if (probe != nullptr && done[0] != 0) {
      if (!rows_with_remainder(*probe, solution).empty()) return false;
      probe = nullptr;
    }
    if (simd::sum(done ? Packet{} : simd::broadcast(1.0)) == 0) return true;
    if (probe == nullptr && !std::isfinite(simd::sum(left))) break;
    multiply(direction, image);
    const Packet length = done ? Packet{} : left / dot(direction, image);
    for (Index i = 0; i < size; ++i) {
      solution[i] += length * direction[i];
      residual[i] -= length * image[i];
    }
    const Packet before = std::exchange(left, dot(residual, residual));
    const Packet kept = done ? Packet{} : left / before;
    for (Index i = 0; i < size; ++i) direction[i] = residual[i] + (kept * direction[i]);
    poll_for_cancellation();
  }
  iterations = 0;
  return false;
}

Matrix RowKernel::solve_columns(const Matrix& b, int& iterations, const Vector* probe,
                                Indices* dependent) {
  Matrix u(b.rows(), b.cols());
  const int allowed = iterations;
  for (Index first = 0; first < b.cols(); first += kLanes) {
    const Index lanes = std::min(kLanes, b.cols() - first);
    Packets residual(b.rows());
    Packets solution(b.rows());
    for (Index i = 0; i < b.rows(); ++i) {
      for (Index lane = 0; lane < lanes; ++lane) residual[i][lane] = b(i, first + lane);
    }
    iterations = allowed;
    if (!solve_lanes(std::move(residual), solution, iterations, first == 0 ? probe : nullptr)) {
      if (iterations > 0) *dependent = rows_with_remainder(*probe, solution);
      return {};
    }
    for (Index i = 0; i < b.rows(); ++i) {
      for (Index lane = 0; lane < lanes; ++lane) u(i, first + lane) = solution[i][lane];
    }
  }
  return u;
}

Matrix RowKernel::solve(const Matrix& b, int& iterations) {
  return solve_columns(b, iterations, nullptr, nullptr);
}

Matrix RowKernel::solve_and_probe(const Matrix& b, int& iterations, Indices& dependent) {
  const Vector probe =
      centred(Vector::NullaryExpr(b.rows(), [](Index i) { return pseudo_random(i) - 0.5; }));
  Packets lanes(b.rows());
  Packets image(b.rows());
  for (Index i = 0; i < b.rows(); ++i) lanes[i][0] = probe[i];
  multiply(lanes, image);
  Matrix all(b.rows(), 1 + b.cols());
  all << Vector::NullaryExpr(b.rows(), [&](Index i) { return image[i][0]; }), b;
  const Matrix u = solve_columns(all, iterations, &probe, &dependent);
  return u.size() > 0 ? Matrix(u.rightCols(b.cols())) : u;
}

}  // namespace lmfast
