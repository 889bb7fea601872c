#include "lmfast/method/row_kernel.hpp"

#include "lmfast/base/reduce.hpp"

namespace lmfast {

using simd::kLanes;
using simd::Packet;

RowKernel::RowKernel(const Table& x, const Indices& rows, const Vector& scales, bool intercept)
    : ones_(intercept ? Vector(scales.normalized()) : Vector::Zero(scales.size())) {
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
    x.for_each_stored(rows[i], [&](Index j, double value) {
      if (places[j] < 0) places[j] = used++;
      SparseStorage& own = shares_[places[j] & (count - 1)].rows;
      own.columns.push_back(places[j] >> bits);
      own.values.push_back(value * scales[i]);
    });
    for (Share& share : shares_) share.rows.starts.push_back(count_of(share.rows.values));
  }
  for (Share& share : shares_) share.slopes.resize(ceil_div(used, count));
}

Matrix RowKernel::centred(Matrix values) const {
  for (auto column : values.colwise()) column -= ones_.dot(column) * ones_;
  return values;
}

// Writes K·v, and returns vᵀ·K·v.
Packet RowKernel::multiply(const Packets& v, Packets& out) {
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
  Packet form{};
  for (Index i = 0; i < count_of(v); ++i) form += v[i] * (out[i] -= ones_[i] * along);
  return form;
}

// This is the method of conjugate residuals (Stiefel, 1955) on K·u = b. Its Aᵀ·u are the iterates
// of conjugate gradients on the normal equations, so it converges whether or not b can be fitted
// exactly.
bool RowKernel::solve_lanes(Packets& residual, Packets& solution, Packet enough,
                            int max_iterations) {
  constexpr double kStationary = 1e-12;  // a gradient, beside its residual
  const Index size = count_of(residual);
  Packets image(size);
  Packets direction(size);
  Packets direction_image(size);
  Packet left{};
  for (const Packet& value : residual) left += value * value;

  Packet slope = simd::broadcast(kInfinity);
  auto done = left <= enough;
  for (int iteration = 0; iteration < max_iterations && std::isfinite(simd::sum(left));
       ++iteration) {
    const Packet before = std::exchange(slope, multiply(residual, image));
    done |= slope <= square(kStationary) * left;
    const Packet kept = done ? Packet{} : slope / before;
    Packet squares{};
    for (Index i = 0; i < size; ++i) {
      direction[i] = residual[i] + (kept * direction[i]);
      direction_image[i] = image[i] + (kept * direction_image[i]);
      squares += direction_image[i] * direction_image[i];
    }
    const Packet length = done ? Packet{} : slope / squares;
    left = Packet{};
    for (Index i = 0; i < size; ++i) {
      solution[i] += length * direction[i];
      residual[i] -= length * direction_image[i];
      left += residual[i] * residual[i];
    }
    done |= left <= enough;
    if (simd::sum(done ? Packet{} : simd::broadcast(1.0)) == 0) return true;
    poll_for_cancellation();
  }
  return false;
}

Matrix RowKernel::solve(Matrix& b, const Eigen::ArrayXd& allowed, int max_iterations) {
  Matrix u(b.rows(), b.cols());
  for (Index first = 0; first < b.cols(); first += kLanes) {
    const Index lanes = std::min(kLanes, b.cols() - first);
    Packets residual(b.rows());
    Packets solution(b.rows());
    for (Index i = 0; i < b.rows(); ++i) {
      for (Index lane = 0; lane < lanes; ++lane) residual[i][lane] = b(i, first + lane);
    }
    Packet enough{};
    for (Index lane = 0; lane < lanes; ++lane) enough[lane] = square(allowed[first + lane]);
    if (!solve_lanes(residual, solution, enough, max_iterations)) return {};
    for (Index i = 0; i < b.rows(); ++i) {
      for (Index lane = 0; lane < lanes; ++lane) {
        u(i, first + lane) = solution[i][lane];
        b(i, first + lane) = residual[i][lane];
      }
    }
  }
  return centred(std::move(u));
}

}  // namespace lmfast
