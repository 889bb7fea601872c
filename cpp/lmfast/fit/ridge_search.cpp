#include "lmfast/fit/ridge_search.hpp"

#include "lmfast/kernel/products.hpp"
#include "lmfast/method/ridge_inverses.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// Whether solve() recovers a generic vector from its product with gram + diag(ridge).
bool solves_accurately(const ConstMatrixRef& gram, const Vector& ridge, const auto& solve) {
  const Vector norms = (gram.diagonal() + ridge).cwiseSqrt();
  const Vector generic =
      (norms.array() > 0).select(generic_matrix(norms.size()).cwiseQuotient(norms), 0);
  const Vector error = solve(Vector((gram * generic) + ridge.cwiseProduct(generic))) - generic;
  return norms.cwiseProduct(error).norm() <= 1e-9 * norms.cwiseProduct(generic).norm();
}

// One ridge, in the tridiagonal basis. It has no `coef` if it is to be left out.
struct Trial {
  ShiftedTridiagonal factor;
  Matrix coef;
};

std::vector<Trial> prepare(const Tridiagonal& tridiagonal, const Matrix& cross,
                           const std::vector<double>& shifts, const auto& accurate) {
  std::vector<Trial> trials(shifts.size());
  for_each_index(count_of(shifts),
                 static_cast<double>(20 * cross.rows() * (cross.rows() + cross.cols())),
                 [&](Index k) {
                   if (!accurate(shifts[k])) return;
                   trials[k] = {tridiagonal.shifted(shifts[k]), cross};
                   trials[k].factor.solve_in_place(trials[k].coef);
                 });
  return trials;
}

// Sums the errors over the rows U of the basis. For each ridge, finish(block, ridge, products,
// forms, weights) is given U·coef and each row's uᵀ·(T + shift·I)⁻¹·u, and overwrites the first
// with the errors. rows_of(block) returns U, and may use the scratch slots 0 and 4.
LeftOut sum_errors(const Design& design, Workload workload, const Weights& weights,
                   const Standardized& y, const std::vector<Trial>& trials, bool with_errors,
                   const auto& rows_of, const auto& finish) {
  const Index targets = y.values.cols;
  const Index count = count_of(trials);
  LeftOut found;
  if (with_errors) found.errors.setConstant(design.rows(), targets * count, kNaN);
  workload.other_work = count * design.cols() * (targets + 3);
  const auto add = [&](Block& block, Matrix& sums) {
    const RowRange rows = block.rows();
    const PanelView<double> u = rows_of(block);
    PanelView<double> errors = block.scratch(1, targets);
    PanelView<double> forms = block.scratch(2, 1);
    PanelView<double> w = block.scratch(3, 1);
    weights.read(rows, w.data());
    for (Index k = 0; k < count; ++k) {
      if (trials[k].coef.cols() == 0) continue;
      kernel::multiply(u, trials[k].coef, errors);
      trials[k].factor.quadratic_forms(u, forms.data());
      auto own = errors.topRows(rows.count);
      finish(block, k, own, forms.col(0).head(rows.count).array(),
             w.col(0).head(rows.count).array());
      for (Index t = 0; t < targets; ++t) {
        sums(t, k) +=
            (w.col(0).head(rows.count).array() * own.col(t).array() * own.col(t).array()).sum();
        if (with_errors)
          found.errors.col((k * targets) + t).segment(rows.first, rows.count) =
              own.col(t) / y.coordinates.scale[t];
      }
    }
  };
  found.squares = sum_over_blocks(design, workload, zeros(targets, count), add) / weights.scale();
  for (int twice = 0; twice < 2; ++twice)
    found.squares.array().colwise() /= y.coordinates.scale.array();
  for (Index k = 0; k < count; ++k) {
    if (trials[k].coef.cols() == 0) found.squares.col(k).setConstant(kNaN);
  }
  return found;
}

LeftOut by_columns(const Problem& problem, const std::vector<double>& ridges, bool with_errors) {
  const Weights& weights = problem.weights();
  Regressors x(problem.x, weights, problem.intercept);
  Standardized y = standardized_targets(problem);
  const Matrix moments = x.settle_gram(&y);
  const Index size = x.size();
  const Index targets = y.values.cols;
  const MeasuredColumns measured(x.columns(), moments, weights.total(), x.intercept());
  const ElasticNet unit = WorkingPenalty(problem.with(Penalty{.l2 = 1}), measured)(1);
  // Constant columns are held at zero.
  const Vector used = (unit.l1.array() == 0).cast<double>();
  const Matrix gram = used.asDiagonal() * moments.topLeftCorner(size, size) * used.asDiagonal();
  const RidgeInverses inverses(gram, unit);
  const Matrix basis = inverses.basis();
  const std::vector<Trial> trials = prepare(
      inverses.tridiagonal(), product(basis.transpose(), moments.topRightCorner(size, targets)),
      ridges, [&](double l2) {
        return solves_accurately(gram, l2 * unit.ridge,
                                 [&](const Vector& b) { return inverses.solve(b, l2); });
      });

  const double own_leverage = x.intercept() ? 1 / weights.total() : 0;
  const Vector means = own_leverage * moments.row(0).tail(targets);
  const auto rows_of = [&](Block& block) {
    y.pack(block.rows(), block.scratch(4, targets).data(), block.scratch(4, targets).outerStride());
    return block.scores(basis);
  };
  const auto finish = [&](Block& block, Index, auto errors, auto forms, auto w) {
    // A leverage near 1 leaves too few digits.
    forms = 1 - (w * (forms + own_leverage));
    forms = (forms > 1e-6).select(forms.inverse(), kNaN);
    const PanelView<double> observed = block.scratch(4, targets);
    for (Index t = 0; t < targets; ++t)
      errors.col(t) =
          (observed.col(t).head(errors.rows()).array() - means[t] - errors.col(t).array()) * forms;
  };
  return sum_errors(x.design(), {.products = 1, .width = std::max<Index>(basis.cols(), 1)}, weights,
                    y, trials, with_errors, rows_of, finish);
}

// With as many columns as rows, leverages are all near 1. But for K = X·Xᵀ and G = (K + l2·I)⁻¹,
// the error of row i is (G·y)ᵢ / Gᵢᵢ, in which nothing cancels. Centring makes the ones a null
// vector of K, so they are given a typical eigenvalue, whose part is then taken out of G.
LeftOut by_rows(const Problem& problem, const std::vector<double>& ridges, bool with_errors) {
  const Weights& weights = problem.weights();
  const Vector w = Vector::NullaryExpr(problem.x.rows, [&](Index i) { return weights[i]; });
  const Vector ones =
      problem.intercept ? Vector(w.cwiseSqrt().normalized()) : Vector::Zero(w.size());
  const auto weighted = [&](const Standardized& values) {
    Matrix rows = w.cwiseSqrt().asDiagonal() * materialize(InputDesign(false, values));
    for (auto column : rows.colwise()) column -= ones.dot(column) * ones;
    return rows;
  };
  const Standardized y =
      MeasuredColumns(problem.family->y(), weights, problem.intercept, "y").columns;
  Standardized columns{problem.x, Standardizer::guess(problem.x, weights, problem.intercept)};
  columns.coordinates.scale.setOnes();
  const Matrix x = weighted(columns);
  Matrix kernel = gram(InputDesign(false, ArrayView::of(x).transposed()), Weights(x.cols()));
  const double typical = kernel.diagonal().mean();
  for (Index i = 0; i < w.size(); ++i) kernel.col(i) += (typical * ones[i]) * ones;
  const Tridiagonal tridiagonal(kernel);
  const Matrix q = tridiagonal.q();
  std::vector<double> shifts = ridges;
  for (double& shift : shifts) shift *= weights.scale();
  const std::vector<Trial> trials =
      prepare(tridiagonal, product(q.transpose(), weighted(y)), shifts, [&](double shift) {
        return w.minCoeff() > 0 &&
               solves_accurately(kernel, Vector::Constant(w.size(), shift),
                                 [&](const Vector& b) { return tridiagonal.solve(b, shift); });
      });
  const auto finish = [&](Block& block, Index k, auto errors, auto forms, auto own_weights) {
    forms -=
        ones.segment(block.rows().first, errors.rows()).array().square() / (typical + shifts[k]);
    forms = (forms * own_weights.sqrt()).inverse();
    errors.array().colwise() *= forms;
  };
  return sum_errors(
      InputDesign(false, ArrayView::of(q)), {.needs_panel = true}, weights, y, trials, with_errors,
      [](Block& block) { return block.panel(); }, finish);
}

}  // namespace

RidgeSearch::RidgeSearch(const Problem& problem)
    : problem_(problem),
      dual_(is_wide(problem.x) ? std::make_unique<DualReduction>(problem) : nullptr) {}

LeftOut RidgeSearch::leave_one_out(const std::vector<double>& ridges, bool with_errors) const {
  if (dual_) return by_rows(dual_->reduced(problem_), ridges, with_errors);
  if (problem_.size() < problem_.x.rows) return by_columns(problem_, ridges, with_errors);
  require_finite(problem_.x, "X");
  return by_rows(problem_, ridges, with_errors);
}

Fit RidgeSearch::fit(const ArrayView& y, double l2) const {
  require_rows(y, "y", problem_.x.rows);
  const Problem own =
      problem_.with(problem_.family->on({y, problem_.weights()})).with(Penalty{.l2 = l2});
  return fit_model(own, {}, {.dual = dual_.get()});
}

}  // namespace lmfast
