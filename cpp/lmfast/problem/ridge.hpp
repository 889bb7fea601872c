// The penalty ½·θᵀAθ on one score's parameters, for A = diag(diagonal) + dense.
#pragma once

#include <tuple>

#include "lmfast/linalg/product.hpp"

namespace lmfast {

struct Ridge {
  Vector diagonal;
  Matrix dense;  // usually empty

  [[nodiscard]] Matrix times(const ConstMatrixRef& params) const {
    Matrix slope = diagonal.asDiagonal() * params;
    if (dense.size() > 0) slope += product(dense, params);
    return slope;
  }

  void add_to(MatrixRef hessian, double factor) const {
    hessian.diagonal() += factor * diagonal;
    if (dense.size() > 0) hessian += factor * dense;
  }

  // Adds the ridge for several scores, coupled as Loss::ridge_coupling() says.
  void add_to(MatrixRef hessian, const Matrix& coupling) const {
    const Index cols = diagonal.size();
    for (Index k = 0; k < coupling.rows(); ++k) {
      for (Index l = 0; l < coupling.cols(); ++l)
        add_to(hessian.block(k * cols, l * cols, cols, cols), coupling(k, l));
    }
  }

  static auto members(auto& self) { return std::tie(self.diagonal, self.dense); }

  // Restates the penalty in terms of γ, where θ = transform·γ.
  [[nodiscard]] Ridge transformed(const Matrix& transform) const {
    return {Vector::Zero(transform.cols()), product(transform.transpose(), times(transform))};
  }
};

}  // namespace lmfast
