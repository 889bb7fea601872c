// Unpenalised least squares on a sparse X, by conjugate gradients. They stay in the span of the
// rows, so they find the solution of least norm.
//
// Generic vectors are solved for beside the targets. What X cannot fit of one is zero in just the
// rows that take part in no dependency. What the row space lacks of another is zero in just the
// columns that take part in none. Those rows or columns each add one to the rank, and the rest are
// eliminated.
#include "lmfast/linalg/sparse_rank.hpp"
#include "lmfast/method/methods.hpp"
#include "lmfast/method/row_kernel.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// The right-hand sides are a generic vector, the scores of two generic slopes, and then the
// targets.
constexpr Index kGenericSlopes = 2;
constexpr Index kProbes = 1 + kGenericSlopes;

constexpr double kTolerance = 1e-10;  // of a residual, beside its right-hand side

class RowSpaceFit {
 public:
  explicit RowSpaceFit(const Problem& problem)
      : problem_(problem),
        x_(*problem.x.table),
        design_(false, problem.x),
        y_(MeasuredColumns(problem.family->y(), problem.weights(), problem.intercept, "y").columns),
        live_(indices_where(design_.rows(), [&](Index i) { return problem.weights()[i] > 0; })),
        roots_(at(live_).unaryExpr([&](Index i) { return std::sqrt(problem.weights()[i]); })),
        generic_slopes_(generic_matrix(design_.cols(), kGenericSlopes)),
        wanted_(count_of(live_), kProbes + y_.values.cols) {
    const Matrix generic_scores = scores(design_, generic_slopes_);
    if (!generic_scores.allFinite()) require_finite(problem.x, "X");
    wanted_.rightCols(wanted_.cols() - 1) << generic_scores(at(live_), kAll),
        materialize(InputDesign(false, y_))(at(live_), kAll);
  }

  std::optional<Solution> run(int max_iterations) {
    if (!solve_with_good_scales(max_iterations) || !is_trustworthy()) return std::nullopt;
    Solution found{.params = Matrix(problem_.size(), targets()),
                   .solver = Solver::conjugate_gradients};
    const Vector remainders = (generic_slopes_ - slopes_.middleCols(1, kGenericSlopes))
                                  .cwiseAbs2()
                                  .rowwise()
                                  .sum()
                                  .cwiseSqrt();
    // The probe's slopes tell how much a residual that was left can have moved these.
    const double noise =
        std::max(1e-9, 4 * slopes_.col(0).norm() * residuals_.middleCols(1, kGenericSlopes).norm());
    found.aliased = indices_where(design_.cols(),
                                  [&](Index j) { return remainders[j] > std::min(noise, 1e-5); });
    const std::optional<Index> rank = find_rank(found.aliased);
    if (!rank) return std::nullopt;
    found.rank = *rank;

    const auto& [shift, scale] = y_.coordinates;
    const Vector w = roots_.cwiseAbs2();
    const auto mean = [&](const Vector& values) {
      return problem_.intercept ? w.dot(values) / w.sum() : 0;
    };
    for (Index t = 0; t < targets(); ++t) {
      const Vector y = wanted_.col(kProbes + t);
      const double intercept = mean(gaps_.col(kProbes + t));
      found.params.col(t).tail(design_.cols()) = slopes_.col(kProbes + t) / scale[t];
      if (problem_.intercept) found.params(0, t) = shift[t] + (intercept / scale[t]);
      const double sse = (w.array() * (gaps_.col(kProbes + t).array() - intercept).square()).sum();
      found.sums.push_back(
          {sse, (w.array() * (y.array() - mean(y)).square()).sum(), scale[t], *rank});
    }
    return found;
  }

 private:
  [[nodiscard]] Index targets() const { return y_.values.cols; }

  // Rows of equal length converge fastest. Those in no dependency are fitted exactly under any
  // weights, so they may be scaled freely. The others must be scaled by the roots of their weights.
  bool solve_with_good_scales(int max_iterations) {
    Eigen::ArrayXd lengths = at(live_).unaryExpr([&](Index i) {
      double squares = 0;
      x_.for_each_stored(i, [&](Index, double value) { squares += square(value); });
      return std::sqrt(squares);
    });
    lengths = (lengths > 0).select(lengths, lengths.mean() > 0 ? lengths.mean() : 1);
    const Eigen::ArrayXd weighted = roots_.array() * lengths;
    const Vector by_weight = roots_ / weighted.mean();
    if (design_.rows() > design_.cols() || weighted.maxCoeff() < 10 * weighted.minCoeff())
      return solve(by_weight, max_iterations);
    Vector scales = lengths.inverse();
    if (!solve(scales, max_iterations)) return false;
    if (dependent_.empty()) return true;
    const auto dependent = at(dependent_);
    scales(dependent) = roots_(dependent) / weighted(dependent).mean();
    return solve(std::move(scales), max_iterations);
  }

  // The residuals that the iteration carries along drift from the true ones, in proportion to the
  // condition number. If that shows, it starts again from the true ones.
  bool solve(Vector scales, int max_iterations) {
    constexpr int kMaxRounds = 3;
    scales_ = std::move(scales);
    RowKernel kernel(x_, live_, scales_, problem_.intercept);
    wanted_.col(0) = generic_matrix(wanted_.rows()).cwiseQuotient(scales_);
    residuals_ = kernel.centred(scales_.asDiagonal() * wanted_);
    const Eigen::ArrayXd allowed = kTolerance * residuals_.colwise().norm();
    slopes_.setZero(design_.cols(), wanted_.cols());
    for (int round = 0; round < kMaxRounds; ++round) {
      const Matrix u = kernel.solve(residuals_, allowed, max_iterations);
      if (u.size() == 0) return false;
      Matrix multiples = Matrix::Zero(design_.rows(), u.cols());
      multiples(at(live_), kAll) = scales_.asDiagonal() * u;
      slopes_ += cross(design_, multiples);
      gaps_ = wanted_ - scores(design_, slopes_)(at(live_), kAll);
      const Matrix carried =
          std::exchange(residuals_, kernel.centred(scales_.asDiagonal() * gaps_));
      if (!((residuals_ - carried).colwise().norm().transpose().array() <= 2 * allowed).all())
        continue;
      dependent_ = indices_where(
          u.rows(), [&](Index i) { return std::abs(carried(i, 0)) > kTolerance + allowed[0]; });
      return true;
    }
    return false;
  }

  // No direction may be so weak that it blurs the rank, nor any column so small that it passed for
  // zero.
  [[nodiscard]] bool is_trustworthy() const {
    Eigen::ArrayXd largest = Eigen::ArrayXd::Constant(design_.cols(), -1);
    for (Index i = 0; i < count_of(live_); ++i) {
      x_.for_each_stored(live_[i], [&](Index j, double value) {
        if (value != 0) largest[j] = std::max(largest[j], std::abs(scales_[i] * value));
      });
    }
    return slopes_.col(0).norm() < 1e5 &&
           (dependent_.empty() || (largest < 0 || largest > 1e-6).all());
  }

  // It eliminates in the dependent rows or in the aliased columns, whichever have fewer entries.
  [[nodiscard]] std::optional<Index> find_rank(const Indices& aliased) const {
    if (dependent_.empty()) return count_of(live_);
    std::vector<bool> is_aliased(design_.cols());
    for (const Index j : aliased) is_aliased[j] = true;
    const Indices all = first_indices(count_of(live_));
    Index in_rows = 0;
    Index in_columns = 0;
    for (const Index i : dependent_)
      x_.for_each_stored(live_[i], [&](Index, double) { ++in_rows; });
    for (const Index i : live_)
      x_.for_each_stored(i, [&](Index j, double) { in_columns += Index{is_aliased[j]}; });
    const bool by_rows = in_rows <= in_columns;

    const double typical_scale = scales_.mean();
    std::vector<SparseRow> rows;
    for (const Index i : by_rows ? dependent_ : all) {
      SparseRow& row = rows.emplace_back();
      x_.for_each_stored(live_[i], [&](Index j, double value) {
        if (value != 0 && (by_rows || is_aliased[j])) row.emplace_back(j, scales_[i] * value);
      });
      std::ranges::sort(row);
      if (problem_.intercept) row.emplace_back(design_.cols(), scales_[i] / typical_scale);
    }
    const std::optional<Index> rank = sparse_rank(std::move(rows), design_.cols() + 1);
    const Index independent =
        by_rows ? count_of(live_) - count_of(dependent_) : design_.cols() - count_of(aliased);
    return rank ? std::optional(*rank + independent) : std::nullopt;
  }

  const Problem& problem_;
  const Table& x_;
  InputDesign design_;
  Standardized y_;
  Indices live_;  // the rows of positive weight, which are the rows of all that follows
  Vector roots_;
  Matrix generic_slopes_;
  Matrix wanted_;

  // These describe the last solve.
  Vector scales_;
  Matrix residuals_;
  Indices dependent_;
  Matrix slopes_;
  Matrix gaps_;  // what is wanted, less the scores of its slopes
};

}  // namespace

std::optional<Solution> solve_in_row_space(const Problem& problem, int max_iterations) {
  return RowSpaceFit(problem).run(max_iterations);
}

}  // namespace lmfast
