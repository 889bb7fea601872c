#include "lmfast/linalg/qr.hpp"

#include <Eigen/QR>

namespace lmfast {

// Each reflector touches one row of the triangle and all the new rows, so the zeros cost nothing.
void absorb_rows(Matrix& triangle, const ConstMatrixRef& rows) {
  Matrix stack(1 + rows.rows(), rows.cols());
  stack.bottomRows(rows.rows()) = rows;
  for (Index k = 0; k < stack.cols(); ++k) {
    const Index width = stack.cols() - k;
    stack.row(0).tail(width) = triangle.row(k).tail(width);
    auto reflector = stack.col(k);
    double tau = 0;
    reflector.makeHouseholderInPlace(tau, triangle(k, k));
    reflector[0] = 1;
    for (Index j = k + 1; j < stack.cols(); ++j) {
      stack.col(j) -= (tau * reflector.dot(stack.col(j))) * reflector;
      triangle(k, j) = stack(0, j);
    }
  }
}

struct PivotedQr::State {
  explicit State(Matrix a) : storage(std::move(a)), qr(storage) {}

  Matrix storage;
  Eigen::ColPivHouseholderQR<Eigen::Ref<Matrix>> qr;
};

PivotedQr::PivotedQr(Matrix a) : state_(std::make_shared<State>(std::move(a))) {}

Matrix PivotedQr::r() const {
  return state_->storage.topRows(state_->storage.cols()).triangularView<Eigen::Upper>();
}

Indices PivotedQr::pivots() const {
  const auto& order = state_->qr.colsPermutation().indices();
  return {order.begin(), order.end()};
}

// Applies reflector k, which is stored below the diagonal with an implied leading 1.
void PivotedQr::reflect(Index k, MatrixRef x) const {
  const Index below = x.rows() - k - 1;
  const auto tail = state_->storage.col(k).tail(below);
  for (auto column : x.colwise()) {
    const double step = state_->qr.hCoeffs()[k] * (column[k] + tail.dot(column.tail(below)));
    column[k] -= step;
    column.tail(below) -= step * tail;
  }
}

Matrix PivotedQr::apply_q(const Matrix& x) const {
  Matrix product = Matrix::Zero(state_->storage.rows(), x.cols());
  product.topRows(x.rows()) = x;
  for (Index k = x.rows() - 1; k >= 0; --k) reflect(k, product);
  return product;
}

Vector PivotedQr::solve(Vector b) const {
  const Index cols = state_->storage.cols();
  for (Index k = 0; k < cols; ++k) reflect(k, b);
  Vector x(cols);
  x(at(pivots())) = r().triangularView<Eigen::Upper>().solve(b.head(cols)).eval();
  return x;
}

}  // namespace lmfast
