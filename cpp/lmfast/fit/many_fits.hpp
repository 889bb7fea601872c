// What fits by group and by window share: their data, and the caller's arrays of results.
#pragma once

#include <functional>

#include "lmfast/fit/report.hpp"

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

// A copy of some rows of a problem. Rows is a RowRange or a span of picked rows.
class CopiedRows : Uncopyable {
 public:
  template <class Rows>
  CopiedRows(const Problem& whole, Rows rows, Index count)
      : whole_(whole), epsilons_(whole.x.epsilons()) {
    const Family& family = *whole.family;
    const Standardizer as_given = Standardizer::identity(whole.x.cols + 2);
    values_.resize(count, whole.x.cols + 5);
    Index first = 0;
    const auto copy = [&](const ArrayView& part) {
      if (part.given())
        part.pack(rows, as_given.shift.data(), as_given.scale.data(), &values_(0, first), count);
      return ArrayView::of(values_.middleCols(std::exchange(first, first + part.cols), part.cols));
    };
    data = {copy(whole.x), copy(family.y()), copy(family.weights().values()),
            copy(family.offset())};
    cluster_ = copy(whole.covariance.cluster);
    data.x.column_epsilons = epsilons_.data();
    data.x.epsilons_are_judged = whole.x.epsilons_are_judged;
    for (Index way = 1; way <= cluster_.cols; ++way) renumber(values_.col(first - way));
    if (values_.leftCols(first).allFinite()) return;
    require_finite(whole.x, "X");
    require_finite(family.y(), "y");
    require_finite(family.offset(), "offset");
  }

  // The result must not outlive this copy.
  [[nodiscard]] Problem problem(Errors errors) const {
    const Response own{data.y, Weights(data.x.rows, data.sample_weight), data.offset};
    return {data.x,
            whole_.family->on(own),
            whole_.intercept,
            whole_.penalty,
            {errors, cluster_, 1, whole_.covariance.lags}};
  }

  Observations data;

 private:
  // The cost of a fit grows with its largest cluster code, so each copy counts its own from 0.
  static void renumber(Eigen::Ref<Vector> codes) {
    Vector sorted = codes;
    std::ranges::sort(sorted);
    for (double& code : codes)
      code = static_cast<double>(std::ranges::lower_bound(sorted, code) - sorted.begin());
  }

  const Problem& whole_;
  Vector epsilons_;
  Matrix values_;
  ArrayView cluster_;
};

// Each array has a row for each fit.
struct ManyFits {
  Index size;  // the number of parameters of one fit
  double* params;
  double* errors;
  std::int64_t* n_obs;
  Status* status;

  void leave_out(Index k, Status why) const {
    std::fill_n(params + (k * size), size, kNaN);
    std::fill_n(errors + (k * size), size, kNaN);
    status[k] = why;
  }

  // Stores fit(errors) as result k, or a status that says why it failed. n_obs[k] must be set.
  void record(Index k, const Problem& whole, const std::function<Fit(Errors)>& fit) const {
    const bool penalized = whole.penalty.any() || whole.penalty.bounded();
    if (n_obs[k] < (penalized ? 1 : size)) return leave_out(k, Status::too_few_rows);
    for (const Errors tried : {whole.covariance.errors, Errors::none}) {
      try {
        const Fit found = fit(tried);
        if (found.separated) return leave_out(k, Status::separated);
        leave_out(k, found.converged ? Status::ok : Status::not_converged);
        if (!found.converged) return;
        std::copy_n(found.params.data(), size, params + (k * size));
        if (tried != whole.covariance.errors) status[k] = Status::saturated;
        if (whole.penalty.has_kinks() ? !found.aliased.empty() : found.rank < size)
          status[k] = Status::collinear;
        if (whole.family->is_least_squares() && !penalized && n_obs[k] == found.rank) {
          status[k] = Status::saturated;
        } else if (found.covariance) {
          std::ranges::copy(standard_errors(*found.covariance, 0), errors + (k * size));
        }
        return;
      } catch (const InvalidInput&) {
        // Robust errors refuse a row of leverage 1, or a single cluster. The estimates still stand.
        if (tried <= Errors::classical) return leave_out(k, Status::out_of_range);
      }
    }
  }
};

}  // namespace lmfast
