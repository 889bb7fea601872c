// Prediction: scores and their link in one threaded pass, written straight into the caller's array.
#pragma once

#include "lmfast/data/array_view.hpp"

namespace lmfast {

enum class Link : std::uint8_t { score, probability, log_probability };

using RowMajorMap =
    Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

// `params` has a column for each score, with the intercept first if it has a row more than X has
// columns. One score gives the probabilities of two classes. `offset` may be empty.
void predict(const ArrayView& x, const ConstMatrixRef& params, const ArrayView& offset, Link link,
             RowMajorMap out);

// out = σ(z) and out = log(1 + eᶻ), for one column z.
void sigmoid(const ArrayView& z, double* out);
void log1pexp(const ArrayView& z, double* out);

}  // namespace lmfast
