#include "lmfast/method/preconditioners.hpp"

#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// Returns moments(design, weights) per unit of weight, from a sample of at least `rows` rows.
template <class Moments>
Matrix mean_of(const Design& design, const Weights& weights, Index rows, const Moments& moments) {
  if (rows >= design.rows() || design.parts().sparse())
    return moments(design, weights) / weights.total();
  const SampledDesign sample(design, rows);
  const Matrix sampled_weights = sample.gather(weights.values());
  const Weights part = weights.part(sample.rows(), ArrayView::of(sampled_weights));
  return moments(sample, part) / part.total();
}

}  // namespace

Preconditioner by_class(const Matrix& diagonals, std::function<Matrix(Matrix)> solve_classes) {
  const Index cols = diagonals.rows();
  const Index width = diagonals.cols() - 1;
  auto solve = [cols, width, solve_classes = std::move(solve_classes)](const Vector& v) -> Vector {
    if (width == 0) return solve_classes(v);
    const Eigen::Map<const Matrix> gradient(v.data(), cols, width);
    Matrix all(cols, width + 1);
    all << -gradient.rowwise().sum(), gradient;
    all = solve_classes(std::move(all));
    Matrix step = all.rightCols(width).colwise() - all.col(0);
    return flat(step);
  };
  return {std::move(solve), diagonals.rightCols(std::max<Index>(width, 1)).reshaped(), 1};
}

double ridge_share(const Loss& loss, Index classes) {
  return classes == 1 ? 1 : loss.ridge_coupling()(0, 0) / (1 - (1 / static_cast<double>(classes)));
}

Factor factor_with_ridge(Matrix block, const Ridge& ridge, double share) {
  ridge.add_to(block, share);
  block.diagonal() *= 1 + 1e-6;  // covers the rounding of single precision
  return cholesky(std::move(block));
}

Preconditioner block_preconditioner(const Loss& loss, const Ridge& ridge,
                                    const std::function<Matrix(Index)>& block_of) {
  std::vector<Factor> factors(loss.width() + 1);
  Matrix diagonals(ridge.diagonal.size(), count_of(factors));
  parallel_for(count_of(factors), [&](Index k) {
    Matrix block = block_of(k);
    diagonals.col(k) = block.diagonal() + ridge.diagonal;
    factors[k] = factor_with_ridge(std::move(block), ridge, ridge_share(loss, diagonals.cols()));
  });
  return by_class(diagonals, [factors = std::move(factors)](Matrix v) {
    for_each_index(v.cols(), static_cast<double>(8 * v.rows() * v.rows()),
                   [&](Index k) { v.col(k) = factors[k].solve(v.col(k)); });
    return v;
  });
}

// One factor serves all classes, which is exact unless there are both a ridge and unequal classes.
Preconditioner gram_preconditioner(const Design& design, const Family& family, const Ridge& ridge,
                                   bool from_sample) {
  const Index rows = from_sample ? std::max(design.rows() / 8, 200 * design.cols()) : design.rows();
  const Vector& totals = family.curvatures();
  const Matrix moments =
      mean_of(design, family.weights(), rows, [](const Design& sample, const Weights& weights) {
        return gram(sample, weights, Precision::float32);
      });
  const Vector sizes = totals / totals.mean();
  Matrix diagonals = moments.diagonal() * totals.transpose();
  diagonals.colwise() += ridge.diagonal;
  return by_class(diagonals, [sizes, solve = RepeatedSolver(factor_with_ridge(
                                         totals.mean() * moments, ridge,
                                         ridge_share(family, diagonals.cols())))](const Matrix& v) {
    return Matrix(solve(v) * sizes.cwiseInverse().asDiagonal());
  });
}

namespace {

// `moments` has each column's mean and mean square, for a loss of these total curvatures.
Preconditioner from_moments(const Matrix& moments, const Vector& curvatures, const Loss& loss,
                            const Ridge& ridge, bool intercept) {
  Vector means = intercept ? Vector(moments.col(0)) : Vector::Zero(moments.rows());
  means[0] = 0;
  Matrix diagonals = (moments.col(1) - means.cwiseAbs2()).cwiseMax(0) * curvatures.transpose();
  diagonals.colwise() += ridge_share(loss, diagonals.cols()) * ridge.diagonal;
  if (ridge.dense.size() > 0)
    diagonals.colwise() += ridge_share(loss, diagonals.cols()) * ridge.dense.diagonal();
  const Matrix inverses = (diagonals.array() > 0).select(diagonals.cwiseInverse(), 0);
  return by_class(diagonals, [means, inverses](Matrix v) {
    for (Index k = 0; k < v.cols(); ++k) {
      v.col(k) = (v.col(k) - (double{v(0, k)} * means)).cwiseProduct(inverses.col(k));
      v(0, k) -= means.dot(v.col(k));
    }
    return v;
  });
}

}  // namespace

Preconditioner diagonal_preconditioner(const Design& design, const Family& family,
                                       const Ridge& ridge, bool intercept, bool from_sample) {
  const Index rows = from_sample ? std::max(design.rows() / 8, 8 * design.cols()) : design.rows();
  const Matrix moments = mean_of(design, family.weights(), rows, column_moments);
  return from_moments(moments, family.curvatures(), family, ridge, intercept);
}

std::optional<Preconditioner> diagonal_preconditioner_at(const Design& design, const Loss& loss,
                                                         const Ridge& ridge, bool intercept,
                                                         const Vector& point) {
  const RowDerivatives rows = row_derivatives(design, loss, point, Curvature::expected);
  const Vector curvatures = rows.roots.cwiseAbs2();
  if (!std::isnormal(curvatures.sum())) return std::nullopt;
  const Weights weights(design.rows(), ArrayView::of(curvatures));
  return from_moments(column_moments(design, weights) / weights.total(),
                      Vector::Constant(1, curvatures.sum()), loss, ridge, intercept);
}

}  // namespace lmfast
