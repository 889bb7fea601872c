#include "lmfast/method/heavy_rows.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/method/preconditioners.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// Each class takes this many times its share of the rows.
constexpr Index kShares = 3;

// How the heavy rows are brought in, and what that costs in plain passes.
struct Approach {
  Approach(const Design& design, const Loss& loss)
      : square(design.rows() < 2 * design.cols()),
        count(std::min(kShares * design.rows() / (loss.width() + 1), design.rows() - 1)) {
    // The updates of so many rows cost about four passes.
    if (square) count = std::min(count, static_cast<Index>(3 * std::sqrt(design.rows())));
    by_updates = square || 2 * count < design.cols();
    if (square) return;
    const auto classes = static_cast<double>(loss.width() + 1);
    const auto cols = static_cast<double>(design.cols());
    const double work =
        cols * cols * (by_updates ? cols + static_cast<double>(design.rows()) : classes * cols / 2);
    cost = 2 +
           ((1 + kShares) / classes *
            curvature_cost(design, loss, Curvature::by_class, Precision::float32, 0)) +
           curvature_cost(design, loss, Curvature::none, Precision::float32, work);
  }

  bool square;      // With about as many columns as rows, the classes end up nearly separated.
  Index count;      // for each class
  bool by_updates;  // A few rows are cheaper to apply as an update than to factor with the rest.
  double cost = 6;
};

struct HeavyRows {
  Indices rows;
  Vector excess;  // each row's curvature above that of the heaviest other row
};

// Takes the excess of the heaviest rows out of `curvatures`.
HeavyRows take_heaviest(Eigen::Ref<Vector> curvatures, Index count) {
  Vector sorted = curvatures;
  std::ranges::nth_element(sorted, sorted.begin() + count, std::greater());
  const double level = sorted[count];
  HeavyRows heavy{indices_where(sorted.size(), [&](Index i) { return curvatures[i] > level; })};
  heavy.excess = curvatures(at(heavy.rows)).array() - level;
  curvatures = curvatures.cwiseMin(level);
  return heavy;
}

Matrix weighted_gram(const Design& design, const Vector& row_weights) {
  const Weights weights(design.rows(), ArrayView::of(row_weights));
  return gram(design, weights, Precision::float32) / weights.scale();
}

// With M for the shared part, (M + Zₖᵀ·D·Zₖ)⁻¹ = M⁻¹ − Y·(D⁻¹ + Zₖ·Y)⁻¹·Yᵀ for Y = M⁻¹·Zₖᵀ
// (Woodbury, 1950).
Preconditioner by_updates(const Design& design, std::vector<HeavyRows> heavy,
                          std::function<Matrix(const Matrix&)> solve_shared,
                          const Vector& diagonal) {
  Matrix diagonals = diagonal.replicate(1, count_of(heavy));
  const Matrix rows = materialize(design).transpose();
  Matrix solved = solve_shared(rows);
  std::vector<Factor> updates(heavy.size());
  parallel_for(count_of(heavy), [&](Index k) {
    const auto own = at(heavy[k].rows);
    const Matrix values = rows(kAll, own);
    diagonals.col(k) += values.cwiseAbs2() * heavy[k].excess;
    Matrix inner = values.transpose() * Matrix(solved(kAll, own));
    inner.diagonal() += heavy[k].excess.cwiseInverse();
    inner.diagonal() *= 1 + 1e-8;  // keeps the difference positive despite rounding
    updates[k] = cholesky(std::move(inner));
  });
  return by_class(diagonals, [heavy = std::move(heavy), solve_shared = std::move(solve_shared),
                              solved = std::move(solved),
                              updates = std::move(updates)](const Matrix& v) {
    Matrix all = solve_shared(v);
    for_each_index(
        v.cols(), static_cast<double>(8 * solved.rows() * count_of(heavy[0].rows)), [&](Index k) {
          const Indices& own = heavy[k].rows;
          const Vector parts = updates[k].solve(
              at(own).unaryExpr([&](Index i) { return solved.col(i).dot(v.col(k)); }).matrix());
          for (Index i = 0; i < parts.size(); ++i) all.col(k) -= parts[i] * solved.col(own[i]);
        });
    return all;
  });
}

}  // namespace

std::optional<Preconditioner> heavy_rows_preconditioner(const Design& design, const Loss& loss,
                                                        const Ridge& ridge, const Matrix& params) {
  Matrix light = row_derivatives(design, loss, params, Curvature::by_class).roots.cwiseAbs2();
  const Index classes = light.cols();
  const Approach approach(design, loss);
  std::vector<HeavyRows> heavy(classes);
  for_each_index(classes, static_cast<double>(100 * design.rows()),
                 [&](Index k) { heavy[k] = take_heaviest(light.col(k), approach.count); });
  const Vector typical = light.rowwise().mean();
  if (!(typical.sum() > 0)) return std::nullopt;
  const double share = ridge_share(loss, classes);
  if (approach.square && ridge.dense.size() == 0) {
    // Where the ridge is a good part of the curvature, the columns' correlations matter little.
    constexpr double kFaintRidge = 300;
    const Weights weights(design.rows(), ArrayView::of(typical));
    const Vector squares = column_moments(design, weights).col(1) / weights.scale();
    const Vector diagonal = squares + (share * ridge.diagonal);
    if ((squares.array() >= kFaintRidge * ridge.diagonal.array()).count() <= 1 &&
        diagonal.minCoeff() > 0) {
      return by_updates(
          design, std::move(heavy),
          [inverses = Vector(diagonal.cwiseInverse())](const Matrix& v) {
            return Matrix(inverses.asDiagonal() * v);
          },
          diagonal);
    }
  }
  const Matrix shared = weighted_gram(design, typical);
  if (!shared.allFinite()) return std::nullopt;
  if (approach.by_updates) {
    return by_updates(design, std::move(heavy),
                      RepeatedSolver(factor_with_ridge(shared, ridge, share)),
                      shared.diagonal() + (share * ridge.diagonal));
  }
  return block_preconditioner(loss, ridge, [&](Index k) {
    const Matrix own = heavy[k].rows.empty()
                           ? Matrix::Zero(shared.rows(), shared.cols())
                           : weighted_gram(PickedRows(design, heavy[k].rows), heavy[k].excess);
    return Matrix(own + (light.col(k).sum() / typical.sum() * shared));
  });
}

double heavy_rows_cost(const Design& design, const Loss& loss) {
  return Approach(design, loss).cost;
}

}  // namespace lmfast
