#include "lmfast/loss/logistic.hpp"

#include "lmfast/loss/sigmoid.hpp"
#include "lmfast/pass/scores.hpp"

namespace lmfast {

using simd::kLanes;
using simd::Packet;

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

}  // namespace

LossTotals LogisticLoss::differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                                       MatrixRef roots) const {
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
  const bool uniform = weights().uniform();
  const bool wants_roots = wanted != Curvature::none;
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

std::unique_ptr<Loss> LogisticLoss::make(const ArrayView& y, const Weights& weights,
                                         const ArrayView& offset) const {
  return std::make_unique<LogisticLoss>(y, weights, offset);
}

void LogisticLoss::describe(Writer& out) const {
  out.construct<LogisticLoss>(labels(), weights(), offset());
}

Matrix LogisticLoss::misses(const Design& design, const Matrix& params) const {
  Matrix all(design.rows(), 2);
  for_each_score_block(design, params, [&](RowRange range, PanelView<double> scores) {
    Rows rows(*this, range);
    Vector no_event(scores.rows());
    for (Index i = 0; i < scores.rows(); i += kLanes) {
      const Sigmoid sigmoid(simd::load(&scores(i, 0)) + simd::load(&rows.offset[i]));
      simd::store(&no_event[i], sigmoid.no_event());
      simd::store(&scores(i, 0), sigmoid.event());
    }
    write_misses(rows.weight * rows.y, no_event, all.col(0).segment(range.first, range.count));
    write_misses(rows.weight * (1 - rows.y), scores.col(0),
                 all.col(1).segment(range.first, range.count));
  });
  return all;
}

}  // namespace lmfast
