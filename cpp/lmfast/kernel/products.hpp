// Register-tiled products on panels. Panels have a multiple of kRowUnit rows.
#pragma once

#include "lmfast/kernel/lookahead.hpp"

namespace lmfast::kernel {

// out = a·b
void multiply(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef out,
              Lookahead& ahead = Lookahead::none());

// out += a·b
void add_product(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef out, Lookahead& ahead);

// out = a·b, skipping the zeros at the foot of each column of b.
void multiply_triangular(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef out,
                         Lookahead& ahead = Lookahead::none());

// out += aᵀb
void add_cross(const ConstMatrixRef& a, const ConstMatrixRef& b, MatrixRef out,
               Lookahead& ahead = Lookahead::none());

// out += aᵀa, in the upper triangle. Some entries below the diagonal are overwritten too.
template <class T>
void add_gram(const PanelView<T>& a, MatrixRef out, Lookahead& ahead = Lookahead::none());

// out = diag(factors)·a, rounded to T. `out` may be `a`.
template <class T>
void scale_rows(const ConstMatrixRef& a, const double* factors, PanelView<T> out);

}  // namespace lmfast::kernel
