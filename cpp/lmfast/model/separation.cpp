#include "lmfast/model/separation.hpp"

#include "lmfast/loss/logistic.hpp"
#include "lmfast/model/likelihood.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

const Design& rows_of(const Constraints& constraints, const Design& own) {
  return constraints.design ? *constraints.design : own;
}

bool rules_out_separation(const Design& design, const Loss& loss, const Ridge& pins,
                          const SolverSummary& summary) {
  const Constraints constraints =
      loss.constraints(design, summary.evaluated_point.reshaped(design.cols(), loss.width()));
  const Vector squares = constraints.miss.cwiseAbs2();
  const Weights weights(squares.size(), ArrayView::of(squares));
  Matrix a = gram(rows_of(constraints, design), weights) / weights.scale();
  a.diagonal() += pins.diagonal.replicate(loss.width(), 1);
  const Vector floors = 1e-9 * a.diagonal();
  const Factor factor = cholesky(std::move(a), floors);
  const Vector& gradient = summary.evaluation.gradient;
  return factor.rank() == gradient.size() && gradient.dot(factor.solve(gradient)) < 0.25;
}

// The rows that a null vector moves by more than rounding: each is its image under the null
// vectors, signed by its side and scaled to a largest entry of 1.
Matrix free_rows(const Design& design, const Vector& side, const Matrix& null,
                 const Rounding& rounding) {
  const BlockPlan plan(design, {.products = 2, .width = null.cols(), .needs_panel = true});
  const Matrix sizes = null.cwiseAbs();
  const auto collect = [&](RowRange task) {
    std::vector<double> found;
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      const auto z = block.panel().topRows(rows.count);
      const Matrix images = z * null;
      const Matrix stored = (z.rowwise() + rounding.origin.transpose()).cwiseAbs();
      const Matrix noise = Matrix((4 * rounding.epsilon * stored) + (1e-9 * z.cwiseAbs())) * sizes;
      for (Index i = 0; i < rows.count; ++i) {
        if (side[rows.first + i] == 0) continue;
        const Vector image = (images.row(i).array().abs() > noise.row(i).array())
                                 .select(images.row(i), 0)
                                 .transpose();
        const double largest = image.lpNorm<Eigen::Infinity>();
        if (largest == 0) continue;
        for (const double entry : image) found.push_back(side[rows.first + i] * entry / largest);
      }
    });
    return found;
  };
  const std::vector<double> all = reduce(
      plan.partition(), collect,
      [](auto& total, const auto& next) { total.insert(total.end(), next.begin(), next.end()); });
  return Eigen::Map<const Matrix>(all.data(), null.cols(), count_of(all) / null.cols()).transpose();
}

}  // namespace

bool estimate_exists(const Basis& basis, const Loss& loss, const SolverSummary& summary) {
  if (summary.decrement_squared < summary.evaluation.existence_bound) return true;
  const Design& design = basis.design();
  const SampledDesign sample(design, (2 * design.cols()) + 4096);
  if (4 * sample.rows() < design.rows() &&
      rules_out_separation(sample, *loss.sampled(sample), basis.ridge(), summary))
    return true;
  return rules_out_separation(design, loss, basis.ridge(), summary);
}

// Rows that are still in doubt have margin 0 along any separating direction, so it lies in their
// null space. Whether some direction there favours all the other rows is the same question in
// fewer dimensions, and a fit answers it. It ends at a point that classifies every row rightly.
Matrix separating_direction(const Basis& basis, const Rounding& rounding, const Loss& loss,
                            const Matrix& params) {
  constexpr double kInDoubt = 1e-5;
  const Index width = loss.width();
  const Constraints constraints =
      loss.constraints(basis.standardized(), basis.to_standardized(params));
  const Design& design = rows_of(constraints, basis.standardized());
  const double typical_weight =
      loss.weights().total() / static_cast<double>(loss.weights().positive_rows());
  const auto miss = constraints.miss.array();
  const Vector doubtful =
      (miss > kInDoubt * typical_weight || (miss > 0 && constraints.side.array() == 0))
          .cast<double>();

  const Weights weights(design.rows(), ArrayView::of(doubtful));
  const Vector pins = basis.pins().replicate(width, 1);
  const Rounding repeated{rounding.epsilon, rounding.origin.replicate(width, 1), 0};
  Matrix moments = gram(design, weights);
  moments.diagonal() += pins;
  const ColumnSpace space = analyze_columns(design, weights, moments, pins, repeated);
  if (space.full_rank()) return {};

  const Vector settled_side = (doubtful.array() == 0 && miss > 0).select(constraints.side, 0);
  const Matrix rows = free_rows(design, settled_side, space.null, repeated);
  if (rows.rows() == 0) return {};
  const Vector events = Vector::Ones(rows.rows());
  LikelihoodOptions options;
  options.intercept = false;
  options.solver = Solver::newton;
  const LogisticLoss reduced(ArrayView::of(events), Weights(rows.rows()), {});
  const Matrix direction =
      maximize_likelihood(ArrayView::of(rows), reduced, {}, options).separation;
  if (direction.size() == 0) return {};
  return Matrix(space.null * direction).reshaped(basis.standardized().cols(), width);
}

Indices separating_columns(const ArrayView& x, bool intercept, const Vector& side,
                           const Vector& slopes) {
  // For each class and column, the least value and the least negated value.
  const Standardized given = Standardized::as_given(x);
  const DenseDesign design(false, given);
  const BlockPlan plan(design, {.products = 4, .needs_panel = true});
  const auto scan = [&](RowRange task) {
    Eigen::ArrayX4d least = Eigen::ArrayX4d::Constant(x.cols, 4, kInfinity);
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      const PanelView<double> panel = block.panel();
      for (Index i = 0; i < rows.count; ++i) {
        for (const Index event : {0, 1}) {
          if (!(side[rows.first + i] * static_cast<double>((2 * event) - 1) >= 0)) continue;
          least.col(event) = least.col(event).min(panel.row(i).transpose().array());
          least.col(2 + event) = least.col(2 + event).min(-panel.row(i).transpose().array());
        }
      }
    });
    return least;
  };
  const Eigen::ArrayX4d least = reduce(
      plan.partition(), scan, [](auto& total, const auto& next) { total = total.min(next); });

  Indices alone;
  Vector effects(x.cols);
  for (Index j = 0; j < x.cols; ++j) {
    const double low = std::min(least(j, 0), least(j, 1));
    const double high = -std::min(least(j, 2), least(j, 3));
    const double spread = intercept ? high - low : std::max(high, -low);
    const auto lies_below = [&](Index lower, Index upper) {
      const double top = -least(j, 2 + lower);
      return intercept ? top <= least(j, upper) : top <= 0 && least(j, upper) >= 0;
    };
    if (spread > 0 && (lies_below(0, 1) || lies_below(1, 0))) alone.push_back(j);
    effects[j] = spread * std::abs(slopes[j]);
  }
  if (!alone.empty()) return alone;
  Indices used = first_indices(x.cols);
  const double negligible = 1e-6 * effects.maxCoeff();
  std::erase_if(used, [&](Index j) { return effects[j] <= negligible; });
  return used;
}

}  // namespace lmfast
