#include "lmfast/generative/wide_inverse.hpp"

#include "lmfast/data/precision.hpp"
#include "lmfast/inference/information.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/rank_revealing_factor.hpp"

namespace lmfast {

WideInverse::WideInverse(const ClassGaussians& classes, const ConstMatrixRef& root,
                         const Vector& ridge)
    : shrunk_(!ridge.isZero(0)), scale_(classes.scale), column_gains_(Vector::Zero(ridge.size())) {
  const Eigen::ArrayXd variances = shrunk_ ? ridge : classes.pooled_variances;
  units_ = (variances > 0).select(variances.sqrt().inverse(), 0);
  root_ = allocate_matrix(root.rows(), root.cols());
  root_.noalias() = units_.asDiagonal() * root;
  const Matrix kernel = gram(InputDesign(false, ArrayView::of(root_)), Weights(root_.rows()));
  if (shrunk_) {
    factor_ = cholesky(kernel + Matrix::Identity(kernel.rows(), kernel.cols()));
    rank_ = (variances > 0).count();
    return;
  }
  column_gains_ =
      (variances == 0 && classes.floors.array() > 0).select(classes.floors.cwiseInverse(), 0);
  factor_without_ridge(classes, kernel);
  rank_ = factor_.rank() + (column_gains_.array() > 0).count();
}

// The columns of S are the data's rows. With B the independent ones, S = B·[I, −N] and
// S·Sᵀ = B·(I + N·Nᵀ)·Bᵀ, whose pseudo-inverse is B·(BᵀB)⁻¹·(I + N·Nᵀ)⁻¹·(BᵀB)⁻¹·Bᵀ.
void WideInverse::factor_without_ridge(const ClassGaussians& classes, const Matrix& kernel) {
  const Vector none = Vector::Zero(kernel.cols());
  const Eigen::ArrayXd sizes =
      (units_.array() > 0).cast<double>() +
      (classes.means.cwiseAbs().rowwise().maxCoeff().cwiseProduct(scale_).array() * units_.array());
  const auto analyze = [&](const Vector& epsilons) {
    const double noise = std::sqrt((epsilons.array() * sizes).square().sum() /
                                   static_cast<double>((sizes > 0).count()));
    return analyze_columns(InputDesign(false, ArrayView::of(root_)), Weights(root_.rows()), kernel,
                           none, {Vector::Constant(kernel.cols(), noise), none}, kCovarianceLimit);
  };
  RankRevealingFactor space = analyze(classes.epsilons);
  // Judging the rounding from the values is slow, and can matter only to a weak direction.
  const LabelledData& data = classes.data;
  if (space.condition > 1e4 && data.x.given())
    space = analyze(
        epsilons_by_value(data.x, Weights(data.x.rows, data.sample_weight)).cwiseMax(kEpsilon));
  factor_ = std::move(space.factor);
  Matrix mixing = Matrix::Identity(kernel.cols(), kernel.cols());
  if (!space.full_rank()) {
    space.null(at(space.dropped), kAll).setZero();
    mixing += product(space.null, space.null.transpose());
  }
  repeats_ = cholesky(std::move(mixing));
}

Matrix WideInverse::operator()(const Matrix& differences) const {
  const Matrix scaled = scale_.asDiagonal() * differences;
  const Matrix gaps = units_.asDiagonal() * scaled;
  Matrix multiples = factor_.solve_many(product(root_.transpose(), gaps));
  if (!shrunk_) multiples = factor_.solve_many(repeats_.solve_many(multiples));
  Matrix slopes = product(root_, multiples);
  if (shrunk_) slopes = gaps - slopes;  // This is the identity of Woodbury (1950).
  return scale_.asDiagonal() *
         Matrix((units_.asDiagonal() * slopes) + (column_gains_.asDiagonal() * scaled));
}

}  // namespace lmfast
