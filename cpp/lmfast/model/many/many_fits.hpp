// What fits by group and by window share: their data, and the caller's arrays of results.
#pragma once

#include "lmfast/model/columns/regressors.hpp"
#include "lmfast/model/linear_fit.hpp"

namespace lmfast {

enum class Status : std::uint8_t {
  ok,
  too_few_rows,
  saturated,
  collinear,
  separated,
  one_class,
  not_converged,
  out_of_range
};

struct Observations {
  ArrayView x;
  ArrayView y;  // one column
  ArrayView sample_weight;

  // Throws InvalidInput for the first value that is not finite.
  void require_finite() const {
    lmfast::require_finite(x, "X");
    lmfast::require_finite(y, "y");
  }
};

// A copy of some rows. Rows is a RowRange or a span of picked rows.
class CopiedRows {
 public:
  template <class Rows>
  CopiedRows(const Observations& all, Rows rows, Index count)
      : epsilons_(all.x.epsilons()), values_(count, all.x.cols + 1 + all.sample_weight.cols) {
    const Standardizer as_given = Standardizer::identity(all.x.cols + 1);
    Index first = 0;
    const auto copy = [&](const ArrayView& part) {
      if (part.given())
        part.pack(rows, as_given.shift.data(), as_given.scale.data(),
                  values_.data() + (first * count), count);
      return ArrayView::of(values_.middleCols(std::exchange(first, first + part.cols), part.cols));
    };
    rows_ = {copy(all.x), copy(all.y), copy(all.sample_weight)};
    rows_.x.column_epsilons = epsilons_.data();
    if (!values_.allFinite()) all.require_finite();
  }
  CopiedRows(const CopiedRows&) = delete;
  CopiedRows& operator=(const CopiedRows&) = delete;

  const Observations* operator->() const { return &rows_; }

 private:
  Vector epsilons_;
  Matrix values_;
  Observations rows_;
};

// Each has a row for each fit.
struct ManyFits {
  Index size;  // the parameters of one
  double* params;
  double* errors;
  std::int64_t* n_obs;
  Status* status;

  void leave_out(Index k, Status why) const {
    std::fill_n(params + (k * size), size, kNaN);
    std::fill_n(errors + (k * size), size, kNaN);
    status[k] = why;
  }

  template <class Fit>
  void record(Index k, const Fit& fit) const {
    leave_out(k, fit.converged ? Status::ok : Status::not_converged);
    if (!fit.converged) return;
    std::copy_n(fit.params.data(), size, params + (k * size));
    if (fit.rank < size) status[k] = Status::collinear;
    if (fit.covariance) std::ranges::copy(standard_errors(*fit.covariance, 0), errors + (k * size));
  }

  // solve(options) gives a least-squares fit of n_obs[k] rows, which are all finite.
  template <class Solve>
  void record_least_squares(Index k, RegressionOptions options, const Solve& solve) const {
    const bool penalized = options.l2 > 0;
    if (n_obs[k] < (penalized ? 1 : size)) return leave_out(k, Status::too_few_rows);
    record_or_leave_out(k, options, [&](const RegressionOptions& tried) {
      LeastSquaresFit fit = solve(tried);
      const bool saturated = !penalized && n_obs[k] == fit.rank;
      if (saturated) fit.covariance.reset();
      record(k, fit);
      if (saturated) status[k] = Status::saturated;
    });
  }

  // Robust errors refuse a row of leverage 1. The estimates still stand then.
  template <class Options, class Record>
  void record_or_leave_out(Index k, Options options, const Record& attempt) const {
    try {
      attempt(options);
    } catch (const InvalidInput&) {
      if (!options.covariance.robust()) return leave_out(k, Status::out_of_range);
      options.covariance = {};
      record_or_leave_out(k, options, attempt);
      if (status[k] == Status::ok) status[k] = Status::saturated;
    }
  }
};

}  // namespace lmfast
