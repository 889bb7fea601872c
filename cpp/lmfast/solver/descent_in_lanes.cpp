#include "lmfast/solver/descent_in_lanes.hpp"

#include <atomic>

#include "lmfast/base/reduce.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;

// Holds a point for each of kRowUnit strengths, as the rows of a panel.
class Lanes {
 public:
  Lanes(const Matrix& a, const Vector& b, const ElasticNet& unit, const Vector& strengths,
        const Matrix& starts, double relaxation)
      : relaxation_(relaxation), a_(a), b_(b), unit_(unit), points_(kRowUnit, b.size()) {
    for (Index i = 0; i < kRowUnit; ++i) {
      const Index own = std::min(i, strengths.size() - 1);
      strengths_[i] = strengths[own];
      points().row(i) = starts.col(own);
    }
  }

  [[nodiscard]] PanelView<double> points() { return points_.top(kRowUnit); }

  // Returns how far the point that moved most has moved, in units that give each column the norm 1.
  double sweep() {
    Eigen::Array<double, kRowUnit, 1> squares = Eigen::Array<double, kRowUnit, 1>::Zero();
    for_each_block({0, b_.size()}, kBand, [&](RowRange band) {
      Eigen::Matrix<double, kRowUnit, kBand> products;
      kernel::multiply(points(), a_.middleCols(band.first, band.count),
                       products.leftCols(band.count));
      for (Index k = 0, j = band.first; k < band.count; ++k, ++j) {
        for (Index lane = 0; lane < kRowUnit; lane += kLanes) {
          const Packet step = move(j, lane, simd::load(&products(lane, k)) - b_[j]);
          simd::store(&squares[lane], simd::load(&squares[lane]) + (a_(j, j) * step * step));
          for (Index later = k + 1; later < band.count; ++later) {
            double* own = &products(lane, later);
            simd::store(own, simd::multiply_add(simd::broadcast(a_(band.first + later, j)), step,
                                                simd::load(own)));
          }
        }
      }
    });
    return std::sqrt(squares.maxCoeff());
  }

 private:
  static constexpr Index kBand = 12;  // coordinates whose slopes come from one product

  // Soft-thresholds coordinate j in one packet of points, and returns the change.
  Packet move(Index j, Index lane, Packet slope) {
    const Packet strength = simd::load(&strengths_[lane]);
    const Packet before = simd::load(points_.col(j) + lane);
    const Packet ridge = strength * unit_.ridge[j];
    const Packet reach = relaxation_ / (a_(j, j) + ridge);
    const Packet target = before - (reach * (slope + (ridge * before)));
    const Packet threshold = reach * strength * unit_.l1[j];
    const Packet after = target - simd::max(-threshold, simd::min(target, threshold));
    simd::store(points_.col(j) + lane, after);
    return after - before;
  }

  double relaxation_;
  const Matrix& a_;
  const Vector& b_;
  const ElasticNet& unit_;
  std::array<double, kRowUnit> strengths_{};
  Panel<> points_;
};

}  // namespace

std::optional<Matrix> descend_in_lanes(const Matrix& a, const Vector& b, const ElasticNet& unit,
                                       std::span<const double> strengths, const Vector& start,
                                       double size, double condition) {
  constexpr int kSweepsForRate = 4;
  // Factoring and solving for one strength cost about as much as this many sweeps.
  const double most_sweeps = 100 + (static_cast<double>(b.size()) / 8);
  const double enough = 1e-12 * size;
  // Steps are lengthened by the factor of Young (1954), as far as that helps on any matrix.
  const double least = std::min(1 / condition, 1.0);
  const double relaxation = std::min(2 / (1 + std::sqrt(least * (2 - least))), 1.35);
  const Index count = count_of(strengths);
  Matrix found = start.replicate(1, count);
  std::atomic<bool> slow = false;
  const auto solve = [&](const Indices& among) {
    Lanes lanes(a, b, unit, at(among).unaryExpr([&](Index k) { return strengths[k]; }),
                found(kAll, at(among)), relaxation);
    double earlier = kInfinity;
    for (int sweeps = 1; !slow; ++sweeps) {
      const double moved = lanes.sweep();
      if (moved <= enough) break;
      if (sweeps % kSweepsForRate != 0) continue;
      const double left = kSweepsForRate * std::log(enough / moved) / std::log(moved / earlier);
      if (!(moved < earlier && sweeps + left < most_sweeps)) slow = true;
      earlier = moved;
      poll_for_cancellation();
    }
    found(kAll, at(among)) = lanes.points().topRows(count_of(among)).transpose();
  };
  const auto solve_all = [&](const Indices& among) {
    for_each_index(ceil_div(count_of(among), kRowUnit),
                   static_cast<double>(400 * kRowUnit * a.size()), [&](Index group) {
                     const auto first = among.begin() + (group * kRowUnit);
                     solve({first, first + std::min<Index>(kRowUnit, among.end() - first)});
                   });
  };
  // Two groups are spread over the whole path, and the others start from between those solutions.
  const Index step = ceil_div(count, 2 * kRowUnit);
  const auto spread = [&](Index k) { return (count - 1 - k) % step == 0; };
  solve_all(indices_where(count, spread));
  const Indices between = indices_where(count, std::not_fn(spread));
  for (const Index k : between) {
    const Index after = k + ((count - 1 - k) % step);
    const Index before = after >= step ? after - step : after;
    const double share =
        before < after ? (strengths[k] - strengths[after]) / (strengths[before] - strengths[after])
                       : 0;
    found.col(k) = (share * found.col(before)) + ((1 - share) * found.col(after));
  }
  if (!between.empty()) solve_all(between);
  return slow ? std::nullopt : std::optional(std::move(found));
}

}  // namespace lmfast
