#include "lmfast/linalg/qr.hpp"

#include <Eigen/Householder>

#include "lmfast/base/reduce.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

// The reflector I − τ·u·uᵀ, for u = [1, v], that takes [head, tail] to [±norm, 0]. Writes the norm
// to `head` and v to `tail`, and returns τ.
double make_reflector(double& head, Eigen::Ref<Vector> tail) {
  const double below = tail.squaredNorm();
  if (below <= std::numeric_limits<double>::min()) {
    tail.setZero();
    return 0;
  }
  const double before = std::exchange(head, -std::copysign(std::sqrt(square(head) + below), head));
  tail *= 1 / (before - head);
  return (head - before) / head;
}

template <class Direction, class Tail>
void reflect(double tau, const Direction& v, double& head, Tail tail) {
  const double step = tau * (head + v.dot(tail));
  head -= step;
  tail -= step * v;
}

// Applies the reflectors held in `band` of `a` to all later columns at once (blocked Householder).
// Their overlaps VᵀV correct each reflector's step for the earlier ones.
void reflect_by_band(Matrix& triangle, PanelView<double> a, RowRange band, const Vector& taus) {
  constexpr Index kSlab = 12;
  const PanelView<double> v = columns(a, band.first, band.count);
  Matrix overlaps = Matrix::Zero(band.count, band.count);
  kernel::add_gram(v, overlaps);
  for_each_task(Partition(a.cols() - band.end(), kSlab, static_cast<double>(2 * v.size())),
                [&](RowRange task) {
                  Panel<> change(a.rows(), kSlab);
                  Matrix steps;
                  for_each_block({band.end() + task.first, task.count}, kSlab, [&](RowRange slab) {
                    auto heads = triangle.block(band.first, slab.first, band.count, slab.count);
                    steps = heads;
                    kernel::add_cross(v, columns(a, slab.first, slab.count), steps);
                    for (Index k = 0; k < band.count; ++k) {
                      for (Index j = 0; j < slab.count; ++j) {
                        const double step = steps(k, j) *= taus[k];
                        for (Index i = k + 1; i < band.count; ++i)
                          steps(i, j) -= overlaps(k, i) * step;
                      }
                    }
                    heads -= steps;
                    kernel::multiply(v, steps, columns(change.top(a.rows()), 0, slab.count));
                    columns(a, slab.first, slab.count) -=
                        columns(change.top(a.rows()), 0, slab.count);
                  });
                });
}

}  // namespace

// Each reflector touches one row of the triangle and all the new rows, so the zeros cost nothing.
void append_rows(Matrix& triangle, const ConstMatrixRef& rows) {
  constexpr Index kMaxRows = 512;
  const Index cols = rows.cols();
  const Index pivots = triangle.rows() < cols ? triangle.rows() - 1 : cols;
  const bool blocked = cols >= 32 && rows.rows() >= 16;
  const Index band_cols = blocked ? 12 : cols;
  Panel<> panel(std::min(rows.rows(), kMaxRows), cols);
  Vector taus = Vector::Zero(band_cols);
  for_each_block({0, rows.rows()}, kMaxRows, [&](RowRange part) {
    PanelView<double> a = panel.top(part.count);
    a = rows.middleRows(part.first, part.count);
    for_each_block({0, pivots}, band_cols, [&](RowRange band) {
      const Index reach = blocked ? band.end() : cols;
      for (Index k = band.first; k < band.end(); ++k) {
        const double tau = taus[k - band.first] = make_reflector(triangle(k, k), a.col(k));
        for (Index j = k + 1; j < reach; ++j) reflect(tau, a.col(k), triangle(k, j), a.col(j));
      }
      if (reach == cols || taus.isZero(0)) return;
      reflect_by_band(triangle, panel.zero_padded(part.count), band, taus);
      poll_for_cancellation();
    });
    for (Index j = pivots; j < cols; ++j)
      triangle(pivots, j) = std::sqrt(square(triangle(pivots, j)) + a.col(j).squaredNorm());
  });
}

// This is the pivoting of Businger and Golub (1965). Eigen's has no threads or cancellation.
PivotedQr::PivotedQr(Matrix a)
    : storage_(std::move(a)), taus_(storage_.cols()), pivots_(first_indices(storage_.cols())) {
  Vector squares = storage_.colwise().squaredNorm();
  for (Index k = 0; k < storage_.cols(); ++k) {
    Index pivot = 0;
    squares.tail(squares.size() - k).maxCoeff(&pivot);
    storage_.col(k).swap(storage_.col(k + pivot));
    std::swap(pivots_[k], pivots_[k + pivot]);
    const Index below = storage_.rows() - k - 1;
    const auto tail = [&](Index j) { return storage_.col(j).tail(below); };
    taus_[k] = make_reflector(storage_(k, k), tail(k));
    if (k + 1 == storage_.cols()) break;
    for_each_index(storage_.cols() - k - 1, static_cast<double>(12 * below), [&](Index later) {
      const Index j = k + 1 + later;
      reflect(taus_[k], tail(k), storage_(k, j), tail(j));
      squares[j] = tail(j).squaredNorm();
    });
  }
}

Matrix PivotedQr::r() const {
  return storage_.topRows(storage_.cols()).triangularView<Eigen::Upper>();
}

Matrix PivotedQr::apply_q(const Matrix& x) const {
  Matrix product = Matrix::Zero(storage_.rows(), x.cols());
  product.topRows(x.rows()) = x;
  product.applyOnTheLeft(Eigen::householderSequence(storage_, taus_));
  return product;
}

Matrix rotation_to_singular_vectors(Matrix triangle) {
  const Index size = triangle.cols();
  const PivotedQr sorted(std::move(triangle));
  Matrix rotation(size, size);
  rotation(at(sorted.pivots()), kAll) =
      PivotedQr(sorted.r().transpose()).apply_q(Matrix::Identity(size, size));
  return rotation;
}

}  // namespace lmfast
