#include "lmfast/inference/information.hpp"

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

std::optional<Information> measure_information(const Design& design, const Loss& loss,
                                               const Ridge& ridge, const Matrix& params,
                                               Matrix whitening, const MeatRecipe* meat,
                                               Curvature curvature) {
  // Whitening the columns cannot cure collinearity between classes, so the last limit is looser.
  for (const double limit : {kCovarianceLimit, kCovarianceLimit, 1e3 * kCovarianceLimit}) {
    SandwichSums sums = sandwich(design, loss, params, whitening, curvature, meat);
    Matrix& hessian = sums.hessian;
    const bool whitened = whitening.size() > 0;
    (whitened ? ridge.transformed(whitening) : ridge).add_to(hessian, loss.ridge_coupling());
    const Factor factor = cholesky(hessian);
    if (factor.rank() == hessian.cols() &&
        factor.inverse_norm(hessian.diagonal().cwiseSqrt()) <= limit) {
      return Information{std::move(whitening), factor.inverse(), sums.totals, std::move(sums.meat)};
    }

    const Index cols = hessian.cols() / loss.width();
    Matrix pooled = Matrix::Zero(cols, cols);
    for (Index k = 0; k < loss.width(); ++k)
      pooled += hessian.block(k * cols, k * cols, cols, cols);
    pooled.diagonal() *= 1 + (10 * kMinPivot);
    const Factor step = cholesky(std::move(pooled));
    if (step.rank() < cols) break;
    whitening = whitened ? product(whitening, step.inverse()) : step.inverse();
  }
  return std::nullopt;
}

}  // namespace lmfast
