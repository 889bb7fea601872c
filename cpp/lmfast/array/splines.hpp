#pragma once

#include "lmfast/array/array_view.hpp"

namespace lmfast {

// Functions that are polynomials between the same breaks. The outer pieces go on beyond them.
struct Splines {
  ConstMatrixRef breaks;
  // A row for each function, and a column for each power and piece. The highest power comes first,
  // with all its pieces, and powers are of the distance from the start of the piece.
  ConstMatrixRef coefficients;
};

// Writes a column of `out` for each function, with its value at each entry of the one-column x.
void evaluate(const Splines& splines, const ArrayView& x, MatrixRef out);

}  // namespace lmfast
