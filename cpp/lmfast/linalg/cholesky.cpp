#include "lmfast/linalg/cholesky.hpp"

#include "lmfast/base/reduce.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

constexpr Index kBand = 32;  // rows of R finished at a time
static_assert(kBand % kRowUnit == 0);

using Band = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Returns rows `band` of the Schur complement: those of A, less what the rows of R above explain.
Band schur_band(const Matrix& a, RowRange band) {
  const Index cols = a.cols() - band.first;
  Band rows = a.block(band.first, band.first, band.count, cols);
  if (band.first == 0) return rows;
  const auto above = a.topRightCorner(band.first, cols);
  const Partition partition(cols, kBand, static_cast<double>(band.first * band.count));
  for_each_task(partition, [&](RowRange part) {
    Matrix product = Matrix::Zero(part.count, band.count);
    kernel::add_cross(above.middleCols(part.first, part.count), above.leftCols(band.count),
                      product);
    rows.middleCols(part.first, part.count) -= product.transpose();
  });
  return rows;
}

// Solves X·R = I for a band of rows of X, which starts as the identity, a square at a time.
void invert_band(const Matrix& r, RowRange band, Matrix& x) {
  const Index cols = r.cols() - band.first;
  Matrix negated(cols > kBand ? cols : 0, band.count);  // the finished squares, transposed
  for_each_block({band.first, cols}, kBand, [&](RowRange part) {
    const Index done = part.first - band.first;
    auto square = x.block(band.first, part.first, band.count, part.count);
    if (done > 0)
      kernel::add_cross(negated.topRows(done), r.block(band.first, part.first, done, part.count),
                        square);
    for (Index j = 0; j < part.count; ++j) {
      const auto column = r.col(part.first + j).tail(r.rows() - part.first);
      for (Index i = 0; i < j; ++i) square.col(j) -= column[i] * square.col(i);
      square.col(j) /= column[j];
    }
    if (part.end() < r.cols()) negated.middleRows(done, part.count) = -square.transpose();
  });
}

// Overwrites `a` with R, and returns the columns that were not skipped.
Indices factor_in_place(Matrix& a, const Vector& floors) {
  const Index size = a.cols();
  Indices kept;
  kept.reserve(size);
  for_each_block({0, size}, kBand, [&](RowRange band) {
    Band rows = schur_band(a, band);
    for (Index k = 0; k < band.count; ++k) {
      const Index width = rows.cols() - k;
      auto row = rows.row(k).tail(width);
      for (Index i = 0; i < k; ++i) row -= rows(i, k) * rows.row(i).tail(width);
      if (row[0] > floors[band.first + k]) {
        row *= 1 / std::sqrt(row[0]);
        kept.push_back(band.first + k);
      } else {
        row.setZero();
      }
    }
    a.block(band.first, band.first, band.count, rows.cols()) = rows;
    if (band.first > 0) poll_for_cancellation();
  });
  a.triangularView<Eigen::StrictlyLower>().setZero();
  return kept;
}

}  // namespace

// Eigen's solver costs more to call than these loops take on a small factor.
void substitute_forward(const Matrix& r, Vector& x) {
  for (Index j = 0; j < x.size(); ++j) x[j] = (x[j] - r.col(j).head(j).dot(x.head(j))) / r(j, j);
}

void substitute_backward(const Matrix& r, Vector& x) {
  for (Index j = x.size() - 1; j >= 0; --j) {
    x[j] /= r(j, j);
    x.head(j) -= x[j] * r.col(j).head(j);
  }
}

Factor cholesky(Matrix a, const Vector& floors) {
  Indices kept = factor_in_place(a, floors);
  if (count_of(kept) < a.cols()) a = a(at(kept), at(kept)).eval();
  return {std::move(kept), std::move(a)};
}

Factor cholesky(Matrix a) {
  const Vector floors = kMinPivot * a.diagonal();
  return cholesky(std::move(a), floors);
}

Matrix square_root(Matrix a) {
  factor_in_place(a, Vector(kMinPivot * a.diagonal()));
  return a;
}

Indices Factor::dropped(Index size) const {
  if (rank() == size) return {};
  Indices others = first_indices(size);
  for (const Index j : kept) others[j] = -1;
  std::erase(others, -1);
  return others;
}

Vector Factor::solve(const Eigen::Ref<const Vector>& b) const {
  Vector part = b(at(kept));
  substitute_forward(r, part);
  substitute_backward(r, part);
  Vector x = Vector::Zero(b.size());
  x(at(kept)) = part;
  return x;
}

Matrix Factor::solve_many(const ConstMatrixRef& b) const {
  Matrix x(b.rows(), b.cols());
  for_each_index(b.cols(), static_cast<double>((4 * r.size()) + 1),
                 [&](Index k) { x.col(k) = solve(b.col(k)); });
  return x;
}

Matrix Factor::inverse() const {
  Matrix x = Matrix::Identity(rank(), rank());
  for_each_task(Partition(rank(), kBand, static_cast<double>(r.size() + 1)), [&](RowRange part) {
    for_each_block(part, kBand, [&](RowRange band) { invert_band(r, band, x); });
  });
  return x;
}

double Factor::inverse_norm(const Vector& sizes) const {
  return estimate_inverse_norm(sizes(at(kept)), [&](Vector& x) {
    substitute_forward(r, x);
    substitute_backward(r, x);
  });
}

// This is power iteration. A nearly dependent direction, the case that matters, dominates at once.
double estimate_inverse_norm(const Vector& sizes, const std::function<void(Vector&)>& solve) {
  constexpr int kIterations = 2;
  const auto d = sizes.array();
  Vector x = Vector::NullaryExpr(sizes.size(), [](Index j) { return pseudo_random(j) - 0.45; });
  double norm = x.norm();
  for (int iteration = 0; iteration < kIterations && norm > 0; ++iteration) {
    x.array() *= d * (1 / norm);
    solve(x);
    x.array() *= d;
    norm = x.norm();
  }
  return std::isfinite(norm) ? norm : kInfinity;
}

}  // namespace lmfast
