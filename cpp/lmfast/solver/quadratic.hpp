// A convex quadratic with Hessian A, seen from a point that moves one coordinate at a time.
#pragma once

#include "lmfast/base/types.hpp"

namespace lmfast {

// out += a[:, columns]·factors. Four columns share each load and store of `out`.
inline void add_columns(const Matrix& a, const Indices& columns, const Vector& factors,
                        Vector& out) {
  const auto term = [&](Index k) { return factors[k] * a.col(columns[k]); };
  Index k = 0;
  for (; k + 4 <= factors.size(); k += 4)
    out += (term(k) + term(k + 1)) + (term(k + 2) + term(k + 3));
  for (; k < factors.size(); ++k) out += term(k);
}

class Quadratic : Uncopyable {
 public:
  virtual ~Quadratic() = default;

  // Starts again, from a point with this gradient.
  virtual void restart(const Vector& gradient) = 0;
  virtual void move(Index j, double step) = 0;
  virtual void move_all(const Indices& among, const Vector& steps) {
    for (Index i = 0; i < steps.size(); ++i) move(among[i], steps[i]);
  }

  [[nodiscard]] virtual double slope(Index j) const = 0;
  [[nodiscard]] virtual double curvature(Index j) const = 0;

  // What slope() costs, in multiply-adds.
  [[nodiscard]] virtual double slope_cost() const { return 1; }

  // A[among, among]·v
  [[nodiscard]] virtual Vector times(const Indices& among, const Vector& v) const = 0;

  // A, if it is held.
  [[nodiscard]] virtual Matrix* hessian() { return nullptr; }

  // C such that A = CᵀC, if that is held.
  [[nodiscard]] virtual const Matrix* root() const { return nullptr; }
};

class DenseQuadratic final : public Quadratic {
 public:
  explicit DenseQuadratic(Matrix hessian) : hessian_(std::move(hessian)) {}

  void restart(const Vector& gradient) override { gradient_ = gradient; }
  void move(Index j, double step) override { gradient_ += step * hessian_.col(j); }
  void move_all(const Indices& among, const Vector& steps) override {
    add_columns(hessian_, among, steps, gradient_);
  }
  [[nodiscard]] double slope(Index j) const override { return gradient_[j]; }
  [[nodiscard]] double curvature(Index j) const override { return hessian_(j, j); }
  [[nodiscard]] Matrix* hessian() override { return &hessian_; }

  [[nodiscard]] Vector times(const Indices& among, const Vector& v) const override {
    Vector product = Vector::Zero(hessian_.rows());
    add_columns(hessian_, among, v, product);
    return product(at(among));
  }

 private:
  Matrix hessian_;
  Vector gradient_;
};

// For a Hessian so ill-conditioned that forming it would lose its small directions.
class RootQuadratic final : public Quadratic {
 public:
  explicit RootQuadratic(Matrix root)
      : root_(std::move(root)), curvatures_(root_.cwiseAbs2().colwise().sum()) {}

  void restart(const Vector& gradient) override {
    gradient_ = gradient;
    image_.setZero(root_.rows());
  }
  void move(Index j, double step) override { image_ += step * root_.col(j); }
  [[nodiscard]] double slope(Index j) const override {
    return gradient_[j] + root_.col(j).dot(image_);
  }
  [[nodiscard]] double curvature(Index j) const override { return curvatures_[j]; }
  [[nodiscard]] const Matrix* root() const override { return &root_; }

  [[nodiscard]] Vector times(const Indices& among, const Vector& v) const override {
    const Matrix part = root_(kAll, at(among));
    return part.transpose() * Vector(part * v);
  }

 private:
  Matrix root_;
  Vector curvatures_;
  Vector gradient_;  // before any move
  Vector image_;     // C times the moves
};

}  // namespace lmfast
