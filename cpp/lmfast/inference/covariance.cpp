#include "lmfast/inference/covariance.hpp"

#include "lmfast/inference/level_errors.hpp"
#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/product.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/pass/row_forms.hpp"

namespace lmfast {
namespace {

class Variances {
 public:
  Variances(const Covariance& covariance, Index target)
      : covariance_(covariance),
        root_(covariance.root),
        sigma_(covariance.sigmas[target]),
        size_(Index{covariance.intercept} + covariance.coordinates.scale.size()),
        scales_(Vector::Ones(size_)),
        origin_(Vector::Zero(size_)) {
    const auto& [shift, scale] = covariance.coordinates;
    scales_.tail(scale.size()) = scale;
    origin_.tail(scale.size()) = shift.cwiseProduct(scale);
    if (covariance.meats.size() > 0)
      meat_ = covariance.meats.middleCols(target * root_.cols(), root_.cols());
    overlap_.resize(root_.cols(), 0);
    if (covariance.overlaps.size() > 0)
      overlap_ = covariance.overlaps.middleCols(target * root_.cols(), root_.cols());
  }

  [[nodiscard]] Eigen::ArrayXX<bool> involved() const {
    Matrix null = covariance_.null;
    Matrix slack = covariance_.slack;
    if (null.size() == 0) return {size_, 0};
    null.row(0) -= origin_.transpose() * covariance_.null;
    slack.row(0) += origin_.cwiseAbs().transpose() * covariance_.slack;
    return null.array().abs() > slack.array();
  }

  // The standard errors and, if asked for, the covariance matrix.
  Vector errors(Matrix* matrix = nullptr) const {
    Matrix rows = root_;
    for (Index first = 0; first < rows.rows(); first += size_)
      rows.row(first) -= origin_.transpose() * root_.middleRows(first, size_);
    const Matrix sandwiched = robust() ? product(rows, meat_) : Matrix();
    const Matrix overlapping = overlap_.size() > 0 ? product(rows, overlap_) : Matrix();
    const Vector lengths = rows.cwiseAbs2().rowwise().sum();
    Vector variances = lengths;
    if (robust()) variances = sandwiched.cwiseAbs2().rowwise().sum();
    if (overlap_.size() > 0) variances -= overlapping.cwiseAbs2().rowwise().sum();
    Eigen::ArrayX<bool> unknown =
        variances.array() < square(covariance_.resolution) * lengths.array();
    const Index scores = rows.rows() / std::max<Index>(size_, 1);
    if (covariance_.null.size() > 0)
      unknown = unknown || involved().rowwise().any().eval().replicate(scores, 1);
    if (covariance_.lone.size() > 0) {
      Matrix lone = covariance_.lone;
      lone.row(0) -= origin_.transpose() * covariance_.lone;
      const Eigen::ArrayXd unseen = lone.cwiseAbs2().rowwise().sum();
      unknown = unknown || unseen.replicate(scores, 1) > kLoneShare * lengths.array();
    }
    const Vector units = Vector::NullaryExpr(
        rows.rows(), [&](Index j) { return unknown[j] ? kNaN : sigma_ * scales_[j % size_]; });
    if (matrix != nullptr) {
      const Matrix& factor = robust() ? sandwiched : rows;
      *matrix = factor * factor.transpose();
      if (overlap_.size() > 0) *matrix -= overlapping * overlapping.transpose();
      *matrix = units.asDiagonal() * *matrix * units.asDiagonal();
      symmetrize(*matrix);
    }
    return units.cwiseProduct(variances.cwiseSqrt());
  }

  [[nodiscard]] Vector score_errors(const Design& design) const {
    Vector variances = quadratic_forms(design, root_, meat_, square(covariance_.resolution));
    if (overlap_.size() > 0) variances -= quadratic_forms(design, root_, overlap_);
    if (covariance_.null.size() > 0)
      blank_rows_outside(design, covariance_.null, covariance_.slack, variances);
    if (covariance_.lone.size() > 0) {
      const Vector unseen = quadratic_forms(design, covariance_.lone);
      const Vector lengths = quadratic_forms(design, root_);
      variances = (unseen.array() > kLoneShare * lengths.array()).select(kNaN, variances);
    }
    return sigma_ * variances.cwiseSqrt();
  }

  // With the contrasts whitened to Q·T, the statistic is uᵀ·(QᵀS·SᵀQ)⁻¹·u for u = T⁻ᵀ·gaps.
  [[nodiscard]] double wald(const Matrix& contrasts, Vector gaps) const {
    const Index count = contrasts.cols();
    const Matrix working = to_working(contrasts);
    Matrix white = product(root_.transpose(), working);
    for (Index k = 0; k < count && covariance_.lone.size() > 0; ++k) {
      const Matrix by_score = working.col(k).reshaped(size_, working.rows() / size_);
      if (product(covariance_.lone.transpose(), by_score).squaredNorm() >
          kLoneShare * white.col(k).squaredNorm()) {
        throw InvalidInput("row " + std::to_string(k) +
                           " of R rests on a single cluster or row, so it has no robust error");
      }
    }
    for (Index k = 0; k < count; ++k) {
      const double unit = unit_scale(white.col(k).lpNorm<Eigen::Infinity>());
      white.col(k) *= unit;
      gaps[k] = gaps[k] / sigma_ * unit;
    }
    const auto refuse = [] {
      return InvalidInput("the rows of R are zero or depend on each other");
    };
    if (count > white.rows()) throw refuse();
    const PivotedQr qr(std::move(white));
    const Matrix triangle = qr.r();
    if (!(triangle.diagonal().cwiseAbs().minCoeff() > 1e-13)) throw refuse();
    Vector u = gaps(at(qr.pivots()));
    substitute_forward(triangle, u);
    if (!robust()) return u.squaredNorm();
    const Matrix q = qr.apply_q(Matrix::Identity(count, count));
    const double statistic = meat_distance(
        product(meat_.transpose(), q), product(overlap_.transpose(), q), u, covariance_.resolution);
    if (!std::isnan(statistic) || overlap_.size() > 0) return statistic;
    throw InvalidInput(
        "the robust covariance of the rows of R is singular; G clusters can test at most G − 1 "
        "hypotheses, and none that is about the clusters' own means");
  }

 private:
  [[nodiscard]] bool robust() const { return meat_.size() > 0; }

  [[nodiscard]] Matrix to_working(Matrix contrasts) const {
    for (Index k = 0; k < contrasts.cols(); ++k) {
      for (Index first = 0; first < contrasts.rows(); first += size_) {
        Vector c = contrasts.col(k).segment(first, size_);
        c = c.cwiseProduct(scales_) - (double{c[0]} * origin_);
        for (Index d = 0; d < covariance_.null.cols(); ++d) {
          if (std::abs(c.dot(covariance_.null.col(d))) >
              c.cwiseAbs().dot(covariance_.slack.col(d))) {
            throw InvalidInput("row " + std::to_string(k) +
                               " of R asks about coefficients that the data cannot tell apart");
          }
        }
        contrasts.col(k).segment(first, size_) = c;
      }
    }
    return contrasts;
  }

  const Covariance& covariance_;
  const Matrix& root_;
  double sigma_;
  Index size_;  // the parameters of one score
  Vector scales_;
  Vector origin_;
  Matrix meat_;
  Matrix overlap_;
};

}  // namespace

Vector standard_errors(const Covariance& covariance, Index target) {
  if (covariance.levels) return LevelErrors(covariance).standard_errors();
  return Variances(covariance, target).errors();
}

Matrix covariance_matrix(const Covariance& covariance, Index target) {
  if (covariance.levels) return LevelErrors(covariance).matrix();
  Matrix matrix;
  Variances(covariance, target).errors(&matrix);
  return matrix;
}

Vector score_errors(const Covariance& covariance, Index target, const ArrayView& x) {
  if (covariance.levels) return LevelErrors(covariance).score_errors(x);
  const Standardized rows{x, covariance.coordinates};
  return Variances(covariance, target).score_errors(InputDesign(covariance.intercept, rows));
}

Vector unit_leverages(const Covariance& covariance, const ArrayView& x) {
  if (covariance.levels) return LevelErrors(covariance).unit_leverages(x);
  const Standardized rows{x, covariance.coordinates};
  return quadratic_forms(InputDesign(covariance.intercept, rows), covariance.root);
}

std::vector<Indices> dependencies(const Covariance& covariance) {
  const Eigen::ArrayXX<bool> involved =
      covariance.levels ? LevelErrors(covariance).involved() : Variances(covariance, 0).involved();
  std::vector<Indices> all;
  for (const auto column : involved.colwise()) all.push_back(indices_where(column.size(), column));
  return all;
}

double wald_statistic(const Covariance& covariance, Index target, const Matrix& contrasts,
                      const Vector& gaps) {
  if (covariance.levels) return LevelErrors(covariance).wald(contrasts, gaps);
  return Variances(covariance, target).wald(contrasts, gaps);
}

double meat_distance(Matrix a, const Matrix& b, const Vector& v, double resolution) {
  const PivotedQr qr(std::move(a));
  const Matrix triangle = qr.r();
  if (!(triangle.diagonal().cwiseAbs().minCoeff() > resolution)) return kNaN;
  Vector u = v(at(qr.pivots()));
  substitute_forward(triangle, u);
  if (b.size() == 0) return u.squaredNorm();
  const Matrix white =
      product(b(kAll, at(qr.pivots())).eval(), Factor{first_indices(u.size()), triangle}.inverse());
  const Factor rest =
      cholesky(Matrix::Identity(u.size(), u.size()) - product(white.transpose(), white),
               Vector::Constant(u.size(), kMinPivot));
  return rest.rank() == u.size() ? u.dot(rest.solve(u)) : kNaN;
}

}  // namespace lmfast
