// The loss ½·w·(score − y)², for the passes that least squares shares with likelihood fits.
#pragma once

#include "lmfast/loss/smooth_loss.hpp"

namespace lmfast {

class SquaredError final : public SmoothLoss {
 public:
  SquaredError(const Standardized& y, Index target, const Weights& weights)
      : SquaredError(y.values.column(target), y.coordinates.shift[target],
                     y.coordinates.scale[target], weights) {}
  SquaredError(const ArrayView& y, double shift, double scale, const Weights& weights)
      : y_(y), shift_(shift), scale_(scale), weights_(weights) {}

  void describe(Writer& out) const override {
    out.construct<SquaredError>(y_, shift_, scale_, weights_);
  }

  LossTotals differentiate(RowRange rows, MatrixRef scores, Curvature curvature,
                           MatrixRef roots) const override {
    std::array<double, kMaxBlockRows> y{};
    std::array<double, kMaxBlockRows> weight{};
    y_.pack(rows, &shift_, &scale_, y.data(), 0);
    weights_.read(rows, weight.data());
    simd::Packet squares{};
    simd::Packet total{};
    for (Index i = 0; i < scores.rows(); i += simd::kLanes) {
      const simd::Packet w = simd::load(&weight[i]);
      const simd::Packet error =
          w > 0 ? simd::load(&scores(i, 0)) - simd::load(&y[i]) : simd::Packet{};
      squares += w * error * error;
      total += w;
      simd::store(&scores(i, 0), w * error);
    }
    if (curvature != Curvature::none) weights_.read_roots(rows, roots.data());
    return {.loss = simd::sum(squares) / 2, .curvature = simd::sum(total)};
  }

 private:
  ArrayView y_;
  double shift_;
  double scale_;
  const Weights& weights_;
};

}  // namespace lmfast
