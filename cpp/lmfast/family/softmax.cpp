#include "lmfast/family/softmax.hpp"

#include "lmfast/family/softmax_block.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;

template <class Visit>
void for_each_pair(Index classes, const Visit& visit) {
  Index pair = 0;
  for (Index l = 1; l < classes; ++l) {
    for (Index k = 0; k < l; ++k) visit(pair++, k, l);
  }
}

// A row's Hessian by scores is diag(p) − p·pᵀ = Σ over pairs of pₖ·pₗ·(eₖ − eₗ)(eₖ − eₗ)ᵀ.
void write_roots(SoftmaxBlock& softmax, const double* weight, Curvature curvature,
                 MatrixRef roots) {
  const auto write = [&](Index column, const auto& variance) {
    for (Index i = 0; i < roots.rows(); i += kLanes) {
      // The floor keeps single-precision products clear of subnormal numbers, which are slow.
      const Packet value = variance(i);
      simd::store(&roots(i, column),
                  simd::sqrt(value > 1e-30 ? simd::load(weight + i) * value : Packet{}));
    }
  };
  if (curvature == Curvature::full || curvature == Curvature::expected) {
    for_each_pair(softmax.classes(), [&](Index pair, Index k, Index l) {
      write(pair, [&](Index i) { return softmax.probability(i, k) * softmax.probability(i, l); });
    });
  } else if (curvature == Curvature::by_class) {
    for (Index k = 0; k < softmax.classes(); ++k) {
      write(k,
            [&](Index i) { return softmax.probability(i, k) * (1.0 - softmax.probability(i, k)); });
    }
  }
}

}  // namespace

Index Softmax::grams(Curvature curvature) const {
  if (curvature == Curvature::none) return 0;
  return curvature == Curvature::by_class ? classes() : classes() * width() / 2;
}

LossTotals Softmax::differentiate(RowRange range, MatrixRef scores, Curvature curvature,
                                  MatrixRef roots) const {
  const Rows rows(*this, range);
  for (Index k = 0; !weights().uniform() && k < width(); ++k) {
    scores.col(k) = (rows.weight > 0).select(scores.col(k), 0);
  }
  SoftmaxBlock softmax(scores, true);
  const Packet none = simd::broadcast(kInfinity);
  Packet loss{};
  Packet variance{};
  Packet least_margin = none;
  Packet least_miss = none;
  for (Index i = 0; i < scores.rows(); i += kLanes) {
    const Packet w = simd::load(&rows.weight[i]);
    const Packet y = simd::load(&rows.y[i]);
    Packet true_gap{};
    Packet rival_gap = -none;
    Packet missed{};  // 1 − p_y, without the cancellation
    Packet rarest = none;
    for (Index k = 0; k < classes(); ++k) {
      const auto is_true = y == static_cast<double>(k);
      const Packet p = softmax.probability(i, k);
      true_gap = is_true ? softmax.gap(i, k) : true_gap;
      rival_gap = simd::max(rival_gap, is_true ? -none : softmax.gap(i, k));
      missed += is_true ? Packet{} : p;
      rarest = simd::min(rarest, is_true ? none : p);
      variance += w * (is_true ? Packet{} : p * (1.0 - p));
    }
    variance += w * missed * (1.0 - missed);
    for (Index k = 1; k < classes(); ++k) {
      simd::store(&scores(i, k - 1),
                  w * (y == static_cast<double>(k) ? -missed : softmax.probability(i, k)));
    }
    loss += w * (softmax.excess(i) - true_gap);
    least_margin = simd::min(w > 0 ? true_gap - rival_gap : none, least_margin);
    least_miss = simd::min(w > 0 ? w * rarest * rarest : none, least_miss);
  }
  write_roots(softmax, rows.weight.data(), curvature, roots);
  return {simd::sum(loss), simd::sum(variance) / static_cast<double>(classes()),
          simd::smallest(least_margin), simd::smallest(least_miss)};
}

Matrix Softmax::hessian(Matrix grams) const {
  const Index cols = grams.rows();
  Matrix hessian = Matrix::Zero(width() * cols, width() * cols);
  const auto block = [&](Index k, Index l) {
    return hessian.block((k - 1) * cols, (l - 1) * cols, cols, cols);
  };
  for_each_pair(classes(), [&](Index pair, Index k, Index l) {
    const auto gram = grams.middleCols(pair * cols, cols);
    block(l, l) += gram;
    if (k == 0) return;
    block(k, k) += gram;
    block(k, l) = block(l, k) = -gram;
  });
  return hessian;
}

// The penalty is on all the classes' coefficients, and is least when they sum to zero.
Matrix Softmax::ridge_coupling() const {
  return Matrix::Identity(width(), width()).array() - (1 / static_cast<double>(classes()));
}

void Softmax::write_misses(RowRange range, PanelView<double> scores, MatrixRef out) const {
  const Rows rows(*this, range);
  SoftmaxBlock softmax(scores, true);
  for (Index k = 0; k < classes(); ++k) {
    const auto share = (rows.y != static_cast<double>(k)).cast<double>();
    write_miss(rows.weight * share, softmax.probabilities().col(k), out.col(k));
  }
}

}  // namespace lmfast
