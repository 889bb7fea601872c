// Prediction in one threaded pass, which writes straight into the caller's array.
#pragma once

#include "lmfast/array/array_view.hpp"

namespace lmfast {

enum class Output : std::uint8_t { score, probability, log_probability, label };

using RowMajorMap =
    Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

// `params` has a column for each score, with the intercept first if it has a row more than X has
// columns. As classes, the scores follow a first one of 0. `offset` may be empty.
// With `indicators`, each value counts as 1 if it is positive and as 0 if not.
void predict(const ArrayView& x, const ConstMatrixRef& params, const ArrayView& offset,
             bool indicators, Output output, RowMajorMap out);

// The same model with its intercepts apart, so that coefficients which are held so need no copy.
struct LinearModel {
  ConstMatrixRef slopes;
  Vector intercepts;
  bool has_reference = true;  // As classes, the scores follow a first one of 0.
  bool indicators = false;
};

void predict(const ArrayView& x, const LinearModel& model, const ArrayView& offset, Output output,
             RowMajorMap out);

// The quadratic posterior of a GenerativeFit.
struct QuadraticModel {
  ConstMatrixRef means;
  Eigen::Ref<const Vector> scale;
  ConstMatrixRef whitening;
  Eigen::Ref<const Vector> constants;
};

void predict(const ArrayView& x, const QuadraticModel& model, Output output, RowMajorMap out);

// Predicts from the local_params of a GenerativeFit. Each row is scored about the reference class
// nearest to the class that it favours.
void predict_locally(const ArrayView& x, const ConstMatrixRef& means, const ConstMatrixRef& params,
                     Output output, RowMajorMap out);

void softmax(const ArrayView& z, Output output, RowMajorMap out);

// The mean of y for each score in the column z.
void inverse_link(std::string_view family, const ArrayView& z, double* out);

// out = log(1 + eᶻ), for one column z.
void log1pexp(const ArrayView& z, double* out);

}  // namespace lmfast
