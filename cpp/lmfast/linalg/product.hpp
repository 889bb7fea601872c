// Products of large matrices. Eigen's own would use one thread, and could not be interrupted.
#pragma once

#include "lmfast/base/reduce.hpp"

namespace lmfast {

// a·b, where `a` is a matrix or a transposed one.
template <class Left>
Matrix product(const Left& a, const ConstMatrixRef& b) {
  Matrix out(a.rows(), b.cols());
  for_each_task(Partition(b.cols(), 96, static_cast<double>(a.size())), [&](RowRange part) {
    out.middleCols(part.first, part.count).noalias() = a * b.middleCols(part.first, part.count);
  });
  return out;
}

}  // namespace lmfast
