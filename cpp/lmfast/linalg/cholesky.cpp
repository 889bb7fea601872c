#include "lmfast/linalg/cholesky.hpp"

#include "lmfast/base/reduce.hpp"
#include "lmfast/kernel/products.hpp"
#include "lmfast/linalg/repeated_solver.hpp"

namespace lmfast {
namespace {

constexpr Index kBand = 32;  // rows of R finished at a time
static_assert(kBand % kRowUnit == 0);

// Up to this size, Eigen's solver costs more to call than plain loops take.
constexpr Index kSmallTriangle = 64;

// Overwrites each row x of a panel with x·R⁻¹. A zero on R's diagonal gives a column of zeros.
void divide_rows(PanelView<double> rows, const ConstMatrixRef& r) {
  using simd::kLanes;
  constexpr Index kColumns = 12;  // whose products with the earlier ones go through the kernel
  constexpr int kPackets = kRowUnit / kLanes;
  Eigen::Matrix<double, kRowUnit, kColumns> explained;
  for_each_block({0, r.cols()}, kColumns, [&](RowRange band) {
    std::array<double, kColumns> inverses{};
    for (Index k = 0; k < band.count; ++k) {
      const double pivot = r(band.first + k, band.first + k);
      inverses[k] = pivot != 0 ? 1 / pivot : 0;
    }
    for (Index first = 0; first < rows.rows(); first += kRowUnit) {
      kernel::multiply(rows.block(first, 0, kRowUnit, band.first),
                       r.block(0, band.first, band.first, band.count),
                       explained.leftCols(band.count));
      for (Index k = 0; k < band.count; ++k) {
        const auto at_column = [&](Index j, int u) {
          return &rows(first + (u * kLanes), band.first + j);
        };
        simd::Packet rest[kPackets];
        simd::unroll<kPackets>([&](int u) {
          rest[u] = simd::load(at_column(k, u)) - simd::load(&explained(u * kLanes, k));
        });
        for (Index i = 0; i < k; ++i) {
          const simd::Packet factor = simd::broadcast(-r(band.first + i, band.first + k));
          simd::unroll<kPackets>([&](int u) {
            rest[u] = simd::multiply_add(simd::load(at_column(i, u)), factor, rest[u]);
          });
        }
        simd::unroll<kPackets>([&](int u) { simd::store(at_column(k, u), rest[u] * inverses[k]); });
      }
    }
  });
}

// Factors the square on the diagonal of a band, less what the rows of R above it explain.
void factor_square(Matrix& a, RowRange band, const Vector& floors, Indices& kept) {
  auto square = a.block(band.first, band.first, band.count, band.count);
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor, kBand, kBand> rows(
      band.count, band.count);
  rows.setZero();  // Each column holds a row of R.
  const auto above = a.block(0, band.first, band.first, band.count);
  if (band.first > 0) kernel::add_cross(above, above, rows);
  rows = square.transpose() - rows;
  for (Index k = 0; k < band.count; ++k) {
    auto row = rows.col(k).tail(band.count - k);
    for (Index i = 0; i < k; ++i) row -= rows(k, i) * rows.col(i).tail(row.size());
    if (row[0] > floors[band.first + k]) {
      row *= 1 / std::sqrt(row[0]);
      kept.push_back(band.first + k);
    } else {
      row.setZero();
    }
  }
  square = rows.transpose();
}

// Finishes the rows of a band of R, to the right of their square.
void finish_band(Matrix& a, RowRange band) {
  constexpr Index kSlab = 96;
  const Partition tasks(a.cols() - band.end(), kRowUnit,
                        static_cast<double>((band.first + 200) * kBand));
  for_each_task(tasks, [&](RowRange task) {
    Panel<> panel(kSlab, kBand);
    for_each_block({band.end() + task.first, task.count}, kSlab, [&](RowRange slab) {
      auto entries = a.block(band.first, slab.first, kBand, slab.count);
      PanelView<double> transposed = panel.top(slab.count);
      panel.top(padded(slab.count)).setZero();
      if (band.first > 0)
        kernel::add_cross(a.block(0, slab.first, band.first, slab.count),
                          a.block(0, band.first, band.first, kBand), transposed);
      transposed = entries.transpose() - transposed;
      divide_rows(panel.top(padded(slab.count)), a.block(band.first, band.first, kBand, kBand));
      entries = transposed.transpose();
    });
  });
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
    factor_square(a, band, floors, kept);
    if (band.end() == size) return;
    finish_band(a, band);
    poll_for_cancellation();
  });
  a.triangularView<Eigen::StrictlyLower>().setZero();
  return kept;
}

// Solves for many right-hand sides, as the rows of a panel. With its rows and columns in reverse
// order, Rᵀ is an upper triangle too, and that is `reversed`.
Matrix solve_by_slabs(const Factor& factor, const Matrix& reversed, const ConstMatrixRef& b) {
  constexpr Index kSlab = 64;
  const Index rank = factor.rank();
  Matrix x = allocate_matrix(b.rows(), b.cols());
  for_each_task(Partition(b.cols(), kRowUnit, static_cast<double>(reversed.size() + (40 * rank))),
                [&](RowRange task) {
                  Panel<> panel(std::min(kSlab, task.count), rank);
                  for_each_block(task, kSlab, [&](RowRange slab) {
                    PanelView<double> rows = panel.zero_padded(slab.count);
                    for (Index j = 0; j < rank; ++j)
                      rows.col(j).head(slab.count) =
                          b.row(factor.kept[j]).segment(slab.first, slab.count);
                    divide_rows(rows, factor.r);
                    rows.rowwise().reverseInPlace();
                    divide_rows(rows, reversed);
                    auto out = x.middleCols(slab.first, slab.count);
                    if (rank < b.rows()) out.setZero();
                    for (Index j = 0; j < rank; ++j)
                      out.row(factor.kept[j]) = rows.col(rank - 1 - j).head(slab.count);
                  });
                });
  return x;
}

}  // namespace

void substitute_forward(const Matrix& r, Vector& x) {
  if (x.size() > kSmallTriangle)
    return r.topLeftCorner(x.size(), x.size())
        .transpose()
        .triangularView<Eigen::Lower>()
        .solveInPlace(x);
  for (Index j = 0; j < x.size(); ++j) x[j] = (x[j] - r.col(j).head(j).dot(x.head(j))) / r(j, j);
}

void substitute_backward(const Matrix& r, Vector& x) {
  if (x.size() > kSmallTriangle)
    return r.topLeftCorner(x.size(), x.size()).triangularView<Eigen::Upper>().solveInPlace(x);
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
  if (b.cols() >= 12 && rank() > 0) return solve_by_slabs(*this, r.transpose().reverse(), b);
  Matrix x(b.rows(), b.cols());
  for (Index k = 0; k < b.cols(); ++k) x.col(k) = solve(b.col(k));
  return x;
}

RepeatedSolver::RepeatedSolver(Factor factor)
    : factor_(std::move(factor)), reversed_(factor_.r.transpose().reverse()) {}

Matrix RepeatedSolver::operator()(const ConstMatrixRef& b) const {
  return b.cols() > 3 && factor_.rank() > 0 ? solve_by_slabs(factor_, reversed_, b)
                                            : factor_.solve_many(b);
}

Matrix Factor::inverse() const {
  Matrix x = allocate_matrix(rank(), rank());
  x.setIdentity();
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

// Each whitened column costs a product in every pass, so at first only those that the earlier ones
// nearly explain are taken.
PartialWhitening whiten_weak_columns(const Factor& factor, double norm, double limit) {
  const Matrix inverse = factor.inverse();
  const Matrix identity = Matrix::Identity(factor.rank(), factor.rank());
  PartialWhitening found{identity, {first_indices(factor.rank()), factor.r}};
  for (const double least_share : {0.03, kInfinity}) {
    for (Index j = 0; j < factor.rank(); ++j) {
      if (std::abs(factor.r(j, j)) > least_share * factor.r.col(j).norm()) continue;
      found.transform.col(j) = norm * inverse.col(j);
      found.factor.r.col(j) = norm * identity.col(j);
    }
    if (found.factor.inverse_norm(found.factor.r.colwise().norm()) < limit) break;
  }
  return found;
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
