#include "lmfast/linalg/tridiagonal.hpp"

#include <Eigen/Householder>

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;
using simd::unroll;

constexpr int kColumns = 4;  // that share each load of the vectors

// Subtracts v·wᵀ + w·vᵀ from Count columns of the lower triangle of a symmetric matrix, and adds
// their part of its product with `next` to `image`. Doing both at once reads the matrix only once.
template <int Count>
void update_and_multiply(Matrix& a, Index first, const double* v, const double* w,
                         const double* next, double* __restrict image) {
  const Index size = a.rows();
  const Index body = size - ((size - first - Count) / kLanes * kLanes);
  for (Index j = first; j < first + Count; ++j) {
    for (Index i = j; i < body; ++i) {
      const double entry = a(i, j) -= (v[i] * w[j]) + (w[i] * v[j]);
      image[j] += entry * next[i];
      if (i > j) image[i] += entry * next[j];
    }
  }
  Packet dots[Count] = {};
  double* columns[Count];
  unroll<Count>([&](int c) { columns[c] = &a(0, first + c); });
  for (Index i = body; i < size; i += kLanes) {
    const Packet v_part = -simd::load(v + i);
    const Packet w_part = -simd::load(w + i);
    const Packet next_part = simd::load(next + i);
    Packet sum = simd::load(image + i);
    unroll<Count>([&](int c) {
      Packet entry =
          simd::multiply_add(v_part, simd::broadcast(w[first + c]), simd::load(columns[c] + i));
      entry = simd::multiply_add(w_part, simd::broadcast(v[first + c]), entry);
      simd::store(columns[c] + i, entry);
      dots[c] = simd::multiply_add(entry, next_part, dots[c]);
      sum = simd::multiply_add(entry, simd::broadcast(next[first + c]), sum);
    });
    simd::store(image + i, sum);
  }
  unroll<Count>([&](int c) { image[first + c] += simd::sum(dots[c]); });
}

}  // namespace

// Reflecting both sides by I − τ·v·vᵀ subtracts v·wᵀ + w·vᵀ, for w = τ·A·v − ½·τ²·(vᵀAv)·v. Each
// such update waits for the sweep that multiplies by the next reflector.
Tridiagonal::Tridiagonal(Matrix a)
    : reflectors_(std::move(a)), taus_(Vector::Zero(reflectors_.cols())), off_diagonal_(taus_) {
  const Index size = reflectors_.cols();
  Vector v = Vector::Zero(size);
  Vector w = v;
  for (Index k = 0; k < size; ++k) {
    const Index rest = size - k - 1;
    reflectors_.col(k).tail(rest + 1) -= (w[k] * v.tail(rest + 1)) + (v[k] * w.tail(rest + 1));
    if (rest == 0) break;
    auto next = reflectors_.col(k).tail(rest);
    next.makeHouseholderInPlace(taus_[k], off_diagonal_[k]);
    next[0] = 1;
    const Partition tasks(rest, kColumns, static_cast<double>(8 * rest), merge_cost(size));
    w = reduce(tasks, [&](RowRange task) {
      Vector image = Vector::Zero(size);
      for_each_block({k + 1 + task.first, task.count}, kColumns, [&](RowRange part) {
        simd::with_size<kColumns>(part.count, [&]<int Count>() {
          update_and_multiply<Count>(reflectors_, part.first, v.data(), w.data(),
                                     &reflectors_(0, k), image.data());
        });
      });
      return image;
    });
    v.tail(rest) = next;
    w *= taus_[k];
    w.tail(rest) -= (taus_[k] * next.dot(w.tail(rest)) / 2) * next;
    poll_for_cancellation();
  }
}

ShiftedTridiagonal Tridiagonal::shifted(double shift) const {
  const Index size = reflectors_.cols();
  ShiftedTridiagonal factor{Vector::Zero(size), Vector(size)};
  for (Index k = 0; k < size; ++k) {
    const double below = k > 0 ? off_diagonal_[k - 1] : 0;
    if (k > 0) factor.multiples[k] = below * factor.inverse_pivots[k - 1];
    factor.inverse_pivots[k] = 1 / (reflectors_(k, k) + shift - (factor.multiples[k] * below));
  }
  return factor;
}

Vector Tridiagonal::solve(Vector b, double shift) const {
  const Index size = b.size();
  const auto reflect = [&](Index k) {
    const auto v = reflectors_.col(k).tail(size - k - 1);
    b.tail(v.size()) -= (taus_[k] * v.dot(b.tail(v.size()))) * v;
  };
  for (Index k = 0; k + 1 < size; ++k) reflect(k);
  shifted(shift).solve_in_place(b);
  for (Index k = size - 2; k >= 0; --k) reflect(k);
  return b;
}

// Column j of the identity is left alone by reflector j and by all later ones.
Matrix Tridiagonal::q() const {
  const Index size = reflectors_.cols();
  Matrix q(size, size);
  for_each_task(Partition(size, 128, static_cast<double>(2 * size * size)), [&](RowRange part) {
    Matrix columns = Matrix::Identity(size, size).middleCols(part.first, part.count);
    columns.applyOnTheLeft(Eigen::householderSequence(reflectors_, taus_)
                               .setShift(1)
                               .setLength(std::max<Index>(part.end() - 1, 0)));
    q.middleCols(part.first, part.count) = columns;
  });
  return q;
}

void ShiftedTridiagonal::solve_in_place(MatrixRef b) const {
  // Each column is a chain of dependent steps, so several go side by side.
  for_each_block({0, b.cols()}, 8, [&](RowRange some) {
    auto part = b.middleCols(some.first, some.count);
    for (Index k = 1; k < b.rows(); ++k) part.row(k) -= multiples[k] * part.row(k - 1);
    part.array().colwise() *= inverse_pivots.array();
    for (Index k = b.rows() - 1; k > 0; --k) part.row(k - 1) -= multiples[k] * part.row(k);
  });
}

void ShiftedTridiagonal::quadratic_forms(const PanelView<double>& rows, double* out) const {
  constexpr int kPackets = kRowUnit / kLanes;
  for (Index first = 0; first < rows.rows(); first += kRowUnit) {
    Packet solved[kPackets] = {};
    Packet sums[kPackets] = {};
    for (Index k = 0; k < rows.cols(); ++k) {
      unroll<kPackets>([&](int i) {
        solved[i] = simd::multiply_add(solved[i], simd::broadcast(-multiples[k]),
                                       simd::load(&rows.coeffRef(first + (i * kLanes), k)));
        sums[i] = simd::multiply_add(solved[i] * inverse_pivots[k], solved[i], sums[i]);
      });
    }
    unroll<kPackets>([&](int i) { simd::store(out + first + (i * kLanes), sums[i]); });
  }
}

}  // namespace lmfast
