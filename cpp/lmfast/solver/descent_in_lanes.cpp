#include "lmfast/solver/descent_in_lanes.hpp"

#include <atomic>
#include <span>

#include "lmfast/base/reduce.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;

// Up to kRowUnit problems, as the rows of panels. The last one fills any rows that are left.
class Lanes {
 public:
  Lanes(const ElasticNets& nets, std::span<const Index> among)
      : nets_(nets), points_(kRowUnit, nets.gram.cols()), cross_(kRowUnit, nets.gram.cols()) {
    for (Index i = 0; i < kRowUnit; ++i) {
      const Index k = among[std::min(i, count_of(among) - 1)];
      strengths_[i] = nets.strengths[k];
      inverse_sizes_[i] = nets.sizes[k] > 0 ? 1 / nets.sizes[k] : 0;
      points().row(i) = nets.points.col(k);
      cross_.top(kRowUnit).row(i) = nets.cross.col(k);
    }
    // Steps are lengthened by the factor of Young (1954), as far as that helps on any matrix.
    const double least = std::min(1 / nets.condition, 1.0);
    relaxation_ = std::min(2 / (1 + std::sqrt(least * (2 - least))), 1.35);
  }

  [[nodiscard]] PanelView<double> points() { return points_.top(kRowUnit); }

  // Returns the largest norm of the slopes that any point has removed, over the size of its
  // response, in units that give each column the norm 1.
  double sweep() {
    const Matrix& gram = nets_.gram;
    ByLane squares = ByLane::Zero();
    for_each_block({0, gram.cols()}, kBand, [&](RowRange band) {
      Eigen::Matrix<double, kRowUnit, kBand> products;
      kernel::multiply(points(), gram.middleCols(band.first, band.count),
                       products.leftCols(band.count));
      for (Index k = 0, j = band.first; k < band.count; ++k, ++j) {
        for (Index lane = 0; lane < kRowUnit; lane += kLanes) {
          const Packet step = move(j, lane, simd::load(&products(lane, k)));
          const Packet curvature =
              gram(j, j) + (simd::load(&strengths_[lane]) * nets_.unit.ridge[j]);
          const Packet share = step * curvature * simd::load(&inverse_sizes_[lane]);
          simd::store(&squares[lane],
                      simd::load(&squares[lane]) + (share * share * (1 / gram(j, j))));
          for (Index later = k + 1; later < band.count; ++later) {
            double* own = &products(lane, later);
            simd::store(own, simd::load(own) + (gram(band.first + later, j) * step));
          }
        }
      }
    });
    return std::sqrt(squares.maxCoeff());
  }

 private:
  using ByLane = Eigen::Array<double, kRowUnit, 1>;
  static constexpr Index kBand = 12;  // coordinates whose slopes come from one product

  // Soft-thresholds coordinate j in one packet of points, given its entry of gram·x. Returns the
  // change.
  Packet move(Index j, Index lane, Packet product) {
    const Packet strength = simd::load(&strengths_[lane]);
    const Packet before = simd::load(points_.col(j) + lane);
    const Packet ridge = strength * nets_.unit.ridge[j];
    const Packet slope = product - simd::load(cross_.col(j) + lane) + (ridge * before);
    const Packet reach = relaxation_ / (nets_.gram(j, j) + ridge);
    const Packet target = before - (reach * slope);
    const Packet threshold = reach * strength * nets_.unit.l1[j];
    const Packet after = target - simd::max(-threshold, simd::min(target, threshold));
    simd::store(points_.col(j) + lane, after);
    return after - before;
  }

  ByLane strengths_;
  ByLane inverse_sizes_;
  const ElasticNets& nets_;
  double relaxation_;
  Panel<> points_;
  Panel<> cross_;
};

}  // namespace

bool descend_in_lanes(ElasticNets& nets, const Indices& among) {
  constexpr double kTolerance = 1e-12;
  constexpr int kSweepsForRate = 4;
  // Factoring and solving one problem cost about as much as this many sweeps.
  const double most_sweeps = 100 + (static_cast<double>(nets.gram.cols()) / 8);
  std::atomic<bool> slow = false;
  const auto solve = [&](RowRange group) {
    const auto own = std::span(among).subspan(group.first, group.count);
    Lanes lanes(nets, own);
    double earlier = kInfinity;
    for (int sweeps = 1; !slow; ++sweeps) {
      const double moved = lanes.sweep();
      if (moved <= kTolerance) break;
      if (sweeps % kSweepsForRate != 0) continue;
      const double left = kSweepsForRate * std::log(kTolerance / moved) / std::log(moved / earlier);
      if (!(moved < earlier && sweeps + left < most_sweeps)) slow = true;
      earlier = moved;
      poll_for_cancellation();
    }
    for (Index i = 0; i < group.count; ++i) nets.points.col(own[i]) = lanes.points().row(i);
  };
  for_each_task(Partition(count_of(among), kRowUnit, static_cast<double>(400 * nets.gram.size())),
                [&](RowRange task) { for_each_block(task, kRowUnit, solve); });
  return !slow;
}

}  // namespace lmfast
