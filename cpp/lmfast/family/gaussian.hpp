#pragma once

#include "lmfast/family/family.hpp"

namespace lmfast {

// The Gaussian loss ½·w·(score − y)² for one target, which is read in working coordinates.
class SquaredError final : public Loss {
 public:
  SquaredError(const Standardized& y, Index target, const Weights& weights)
      : SquaredError(y.values.column(target), y.coordinates.shift[target],
                     y.coordinates.scale[target], weights) {}
  SquaredError(const ArrayView& y, double shift, double scale, const Weights& weights)
      : y_(y), shift_(shift), scale_(scale), weights_(weights) {}

  void serialize(Writer& out) const override {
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

class Gaussian final : public FamilyOf<Gaussian> {
 public:
  // An offset is subtracted from y, which may have several targets.
  static Response read(const Observations& data, const Weights& weights) {
    Response response = Family::read(data, weights);
    if (!data.offset.given()) return response;
    const auto rest =
        RowValues::of<less_offset>(data.y.source(), data.y.rows, data.y.cols, data.y, data.offset);
    return {.y = rest.view(), .weights = weights, .held = {rest}};
  }

  static simd::Packet inverse_link(simd::Packet score) { return score; }

  explicit Gaussian(const Response& response)
      : FamilyOf(response, Vector::Constant(1, response.weights.total())) {}

  [[nodiscard]] bool is_least_squares() const override { return true; }

  // Methods centre y, so they can start from 0.
  [[nodiscard]] NullModel null_model(bool /*intercept*/) const override {
    return {Eigen::RowVectorXd::Zero(1), kInfinity};
  }

  LossTotals differentiate(RowRange rows, MatrixRef scores, Curvature curvature,
                           MatrixRef roots) const override {
    return SquaredError(y(), 0, 1, weights()).differentiate(rows, scores, curvature, roots);
  }

 private:
  static Matrix less_offset(const ArrayView& y, const ArrayView& offset) {
    Matrix rest =
        Matrix::NullaryExpr(y.rows, y.cols, [&](Index i, Index t) { return y(i, t) - offset(i); });
    if (!rest.allFinite()) require_finite(offset, "offset");
    return rest;
  }
};

}  // namespace lmfast
