// Fits a line and a logistic curve to Unix timestamps, and fails unless both come out right.
#include <iostream>
#include <lmfast/model/least_squares.hpp>
#include <lmfast/model/logistic.hpp>

int main() try {
  using lmfast::ArrayView;
  using lmfast::Vector;

  // Of 50,000 readings at each of two times, a quarter and then three quarters are events.
  constexpr int kRows = 100000;
  const Vector time = Vector::NullaryExpr(kRows, [](int i) { return 1.75e9 + (i % 2); });
  const Vector event =
      Vector::NullaryExpr(kRows, [](int i) { return (i % 8 < 2) != (i % 2 == 1) ? 1.0 : 0.0; });

  lmfast::LikelihoodOptions options;
  options.covariance.errors = lmfast::Errors::classical;
  const auto line =
      lmfast::fit_least_squares(ArrayView::of(time), ArrayView::of(event), {}, options);
  const auto curve =
      lmfast::fit_logistic(ArrayView::of(time), {.y = ArrayView::of(event)}, options);

  std::cout << "slope " << line.params(1) << ", odds ratio " << std::exp(curve.params(1)) << '\n';
  if (curve.covariance)
    std::cout << "error of its logarithm " << standard_errors(*curve.covariance, 0)[1] << '\n';
  return std::abs(line.params(1) - 0.5) < 1e-12 && std::abs(std::exp(curve.params(1)) - 9) < 1e-6
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
