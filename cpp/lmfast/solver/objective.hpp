// All that a solver knows of a problem. It sees these summaries and never a row.
#pragma once

#include <functional>
#include <optional>

#include "lmfast/base/types.hpp"

namespace lmfast {

inline constexpr int kMaxIterations = 10000;

// A positive definite stand-in M for the Hessian.
struct Preconditioner {
  std::function<Vector(const Vector&)> solve;  // M⁻¹·v
  Vector diagonal;
  double error = 1;  // roughly its relative distance from the Hessian

  // Makes the preconditioner with M⁻¹ = root·rootᵀ.
  static Preconditioner from_root(Matrix root, const Vector& diagonal, double error) {
    return {[root = std::move(root)](const Vector& v) {
              return Vector(root * Vector(root.transpose() * v));
            },
            diagonal, error};
  }
};

struct Evaluation {
  double value = 0;
  Vector gradient;
  std::optional<Preconditioner> hessian;
  double curvature = 0;    // the total over rows; it turns a decrement into a change of score
  bool unbounded = false;  // scaling this point up lowers the value for ever
  // A squared Newton decrement below this proves that a minimiser exists.
  double existence_bound = 0;
  double noise = 0;  // the error of the value, where that is more than a sum's rounding

  // The size by which a fall is judged to be flat. A large constant in the value does not count.
  [[nodiscard]] double scale() const { return std::min(value, 1e3 * curvature); }
  [[nodiscard]] bool finite() const { return std::isfinite(value) && gradient.allFinite(); }
};

class Objective : Uncopyable {
 public:
  virtual ~Objective() = default;

  virtual Evaluation evaluate(const Vector& point, bool with_hessian) = 0;

  // The extra cost of a Hessian, counted in evaluations without one.
  [[nodiscard]] virtual double hessian_cost() const = 0;

  // Whether the Hessian is too large to form, so that evaluate() gives a preconditioner instead.
  [[nodiscard]] virtual bool hessian_is_rough() const { return false; }
};

enum class Stop : std::uint8_t { converged, iteration_limit, stalled, unbounded, not_finite };

struct SolverSummary {
  Stop stop = Stop::iteration_limit;
  Vector point;
  std::vector<double> history;  // the value at the start and after each iteration

  // The last point that was evaluated. A converged fit takes one more, unevaluated step from it.
  Vector evaluated_point;
  Evaluation evaluation;
  double decrement_squared = kInfinity;
  int hessians = 0;
};

// The size of a step in standardised units: the root-mean-square change of score that it makes, or
// that any one coordinate of it would make alone. No scale of columns or weights affects it.
inline double step_size(const Vector& step, double decrement_squared,
                        const Preconditioner& preconditioner, double curvature) {
  const double alone =
      preconditioner.diagonal.cwiseProduct(step.cwiseAbs2()).lpNorm<Eigen::Infinity>();
  const double change = std::max(decrement_squared, alone);
  return change > 0 ? std::sqrt(change / curvature) : 0;
}

}  // namespace lmfast
