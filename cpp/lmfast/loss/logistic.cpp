#include "lmfast/loss/logistic.hpp"

#include "lmfast/loss/sigmoid.hpp"
#include "lmfast/pass/scores.hpp"

namespace lmfast {

using simd::kLanes;
using simd::Packet;

// What the loss knows of one block's rows. Padding has weight 0.
struct LogisticLoss::Rows {
  using Buffer = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kMaxBlockRows>;

  Rows(const LogisticLoss& loss, RowRange range)
      : y(padded(range.count)), weight(y.size()), offset(y.size()) {
    y.tail(y.size() - range.count).setZero();
    offset.setZero();
    loss.y_.read(range, y.data());
    loss.weights_.read(range, weight.data());
    if (loss.offset_.given()) loss.offset_.read(range, offset.data());
  }

  Buffer y;
  Buffer weight;
  Buffer offset;
};

namespace {

// The probability of the outcome that did not happen.
Packet miss(const Sigmoid& sigmoid, Packet y) {
  return ((1.0 - y) * sigmoid.event()) + (y * sigmoid.no_event());
}

// +1 for an event, −1 for none, and 0 for a row that holds both.
Packet side(Packet y) {
  return (y == 1 ? simd::broadcast(1.0) : Packet{}) - (y == 0 ? simd::broadcast(1.0) : Packet{});
}

// (1 + a)(1 + b) − 1
template <class T>
T compound(T a, T b) {
  return a + b + (a * b);
}

struct SampledArrays {
  Matrix y;
  Matrix weights;
  Matrix offset;
};

class SampledLogisticLoss final : SampledArrays, public LogisticLoss {
 public:
  SampledLogisticLoss(SampledArrays arrays, const Weights& whole)
      : SampledArrays(std::move(arrays)),
        LogisticLoss(ArrayView::of(y), whole.part(y.rows(), ArrayView::of(SampledArrays::weights)),
                     ArrayView::of(offset)) {}
};

}  // namespace

LogisticLoss::LogisticLoss(const ArrayView& y, const Weights& weights, const ArrayView& offset)
    : y_(y), weights_(weights), offset_(offset) {
  class_weights_ = reduce(Partition(y.rows, kMaxBlockRows, 10), [&](RowRange task) {
    Vector sum = Vector::Zero(2);
    for_each_block(task, kMaxBlockRows, [&](RowRange range) {
      const Rows rows(*this, range);
      sum[0] += (rows.weight * (1 - rows.y)).sum();
      sum[1] += (rows.weight * rows.y).sum();
    });
    return sum;
  });
}

LossTotals LogisticLoss::differentiate(RowRange range, MatrixRef scores, MatrixRef roots) const {
  const Rows rows(*this, range);
  const Index count = scores.rows();
  double* score = scores.data();

  // The exponentials get a loop of their own: a short body lets many be in flight at once.
  Rows::Buffer odds(count);
  Packet least_margin = simd::broadcast(kInfinity);
  for (Index i = 0; i < count; i += kLanes) {
    const auto live = simd::load(&rows.weight[i]) > 0;
    const Packet margin = side(simd::load(&rows.y[i])) * simd::load(score + i);
    least_margin = simd::min(live ? margin : least_margin, least_margin);
    const Packet z = live ? simd::load(score + i) + simd::load(&rows.offset[i]) : Packet{};
    simd::store(score + i, z);
    simd::store(&odds[i], Sigmoid::odds_of(z));
  }

  // With unit weights, Σ log(1 + odds) is the logarithm of one product, which cannot overflow.
  static_assert(kMaxBlockRows < std::numeric_limits<double>::max_exponent);
  const bool uniform = weights_.uniform();
  const bool wants_roots = roots.cols() > 0;
  Packet product{};
  Packet loss{};
  Packet curvature{};
  Packet least_miss = simd::broadcast(kInfinity);
  for (Index i = 0; i < count; i += kLanes) {
    const Packet w = simd::load(&rows.weight[i]);
    const Packet y = simd::load(&rows.y[i]);
    const Packet z = simd::load(score + i);
    const Sigmoid sigmoid(z, simd::load(&odds[i]));
    loss += w * z * (z < 0 ? -y : 1.0 - y);
    if (uniform) {
      product = compound(product, w * sigmoid.odds());
    } else {
      loss += w * sigmoid.excess();
    }
    const Packet q = miss(sigmoid, y);
    least_miss = simd::min(w > 0 ? w * q * q : least_miss, least_miss);
    curvature += w * sigmoid.variance();
    simd::store(score + i, w * (((1.0 - y) * sigmoid.event()) - (y * sigmoid.no_event())));
    if (wants_roots) simd::store(roots.data() + i, simd::sqrt(w * sigmoid.variance()));
  }
  double whole_product = 0;
  simd::unroll<kLanes>(
      [&](int lane) { whole_product = compound<double>(whole_product, product[lane]); });
  return {simd::sum(loss) + std::log1p(whole_product), simd::sum(curvature),
          simd::smallest(least_margin), simd::smallest(least_miss)};
}

std::unique_ptr<Loss> LogisticLoss::sampled(const SampledDesign& sample) const {
  return std::make_unique<SampledLogisticLoss>(
      SampledArrays{sample.gather(y_), sample.gather(weights_.values()), sample.gather(offset_)},
      weights_);
}

Constraints LogisticLoss::constraints(const Design& design, const Matrix& params) const {
  Constraints all{nullptr, Vector(padded(design.rows())), Vector(padded(design.rows()))};
  for_each_score_block(design, params, [&](RowRange range, const PanelView<double>& scores) {
    const Rows rows(*this, range);
    for (Index i = 0; i < range.count; i += kLanes) {
      const Packet w = simd::load(&rows.weight[i]);
      const Packet y = simd::load(&rows.y[i]);
      const Sigmoid sigmoid(simd::load(scores.data() + i) + simd::load(&rows.offset[i]));
      simd::store(&all.side[range.first + i], side(y));
      simd::store(&all.miss[range.first + i], Constraints::miss_of(w, miss(sigmoid, y)));
    }
  });
  all.side.conservativeResize(design.rows());
  all.miss.conservativeResize(design.rows());
  return all;
}

}  // namespace lmfast
