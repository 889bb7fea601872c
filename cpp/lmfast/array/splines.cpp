#include "lmfast/array/splines.hpp"

#include "lmfast/base/reduce.hpp"

namespace lmfast {

void evaluate(const Splines& splines, const ArrayView& x, MatrixRef out) {
  constexpr Index kBlock = 256;
  const double* breaks = splines.breaks.data();
  const Index pieces = splines.breaks.size() - 1;
  const Index powers = splines.coefficients.cols() / pieces;
  const Matrix by_function = splines.coefficients.transpose();
  const auto write = [&](RowRange rows) {
    std::array<double, kBlock> distances{};
    std::array<Index, kBlock> places{};
    x.read(rows, distances.data());
    // This bisects for all the rows in step, and so has no branch to mispredict.
    for (Index left = pieces; left > 1; left -= left / 2) {
      for (Index i = 0; i < rows.count; ++i)
        places[i] += (left / 2) * Index{breaks[places[i] + (left / 2)] <= distances[i]};
    }
    for (Index i = 0; i < rows.count; ++i) distances[i] -= breaks[places[i]];
    for (Index j = 0; j < out.cols(); ++j) {
      double* values = &out(rows.first, j);
      // A missing x gives a missing value even in a spline of degree 0.
      for (Index i = 0; i < rows.count; ++i)
        values[i] = by_function(places[i], j) + (0 * distances[i]);
      for (Index power = 1; power < powers; ++power) {
        const double* own = &by_function(power * pieces, j);
        for (Index i = 0; i < rows.count; ++i)
          values[i] = (values[i] * distances[i]) + own[places[i]];
      }
    }
  };
  for_each_block({0, x.rows}, kBlock, write);
}

}  // namespace lmfast
