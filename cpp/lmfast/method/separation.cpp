#include "lmfast/method/separation.hpp"

#include "lmfast/family/binomial.hpp"
#include "lmfast/method/methods.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// Whether the weight behind misses(i, k) belongs to class `label`.
bool misses_from(const Classifier& family, Index i, Index k, Index label) {
  return family.classes() == 2 ? label != k : family.y()(i) == static_cast<double>(label);
}

// One row for each entry of the misses, in column order: the margin of the true class over class k
// as a function of all the parameters.
class MarginDesign final : public Design {
 public:
  MarginDesign(const Design& base, const Classifier& family)
      : Design(base.rows() * family.classes(), base.cols() * family.width(), base.source()),
        base_(base),
        family_(family) {}

  void pack(RowRange range, MatrixRef out) const override {
    const Index size = base_.cols();
    for (Index done = 0; done < range.count;) {
      const Index rival = (range.first + done) / base_.rows();
      const Index first = (range.first + done) % base_.rows();
      Matrix z(std::min(range.count - done, base_.rows() - first), size);
      base_.pack({first, z.rows()}, z);
      for (Index k = 1; k < family_.classes(); ++k) {
        const Vector signs = Vector::NullaryExpr(z.rows(), [&](Index i) {
          return static_cast<double>(misses_from(family_, first + i, rival, k)) -
                 static_cast<double>(k == rival);
        });
        out.block(done, (k - 1) * size, z.rows(), size) = signs.asDiagonal() * z;
      }
      done += z.rows();
    }
  }

  void serialize(Writer& out) const override { out.construct<MarginDesign>(base_, family_); }

 private:
  const Design& base_;
  const Classifier& family_;
};

RowValues misses_at(const Design& design, const Classifier& family, const Matrix& params) {
  return RowValues::of<lmfast::misses>(design.source(), design.rows(), family.classes(), design,
                                       family, params);
}

// Sums the misses into a confusion matrix, with a row for each true class.
Matrix total_misses(const Classifier& family, const ArrayView& misses) {
  if (Source* source = misses.source()) return source->run<total_misses>(family, misses);
  Matrix totals = Matrix::Zero(family.classes(), family.classes());
  for (Index i = 0; i < misses.rows; ++i)
    totals.row(static_cast<Index>(family.y()(i))) += matrix_of(misses).row(i);
  return totals;
}

// Returns each row's squared miss between classes k and l, or 0 if it belongs to neither.
Matrix squared_misses(const Classifier& family, const ArrayView& misses, Index k, Index l) {
  return Matrix::NullaryExpr(misses.rows, 1, [&, all = matrix_of(misses)](Index i, Index) {
    return (misses_from(family, i, l, k) ? square(all(i, l)) : 0) +
           (misses_from(family, i, k, l) ? square(all(i, k)) : 0);
  });
}

// 1 for each row of a MarginDesign whose miss is above `least` and at most `most`.
Matrix misses_between(const ArrayView& misses, double least, double most) {
  const auto all = matrix_of(misses).reshaped().array();
  return (all > least && all <= most).cast<double>();
}

// Builds a maximum spanning tree of the classes by Prim's algorithm, where an edge weighs how much
// its two classes are confused. Returns the (class, parent) pairs in the order that they joined.
std::vector<std::pair<Index, Index>> confusion_tree(const Classifier& family,
                                                    const ArrayView& misses) {
  if (family.classes() == 2) return {{1, 0}};
  Matrix confusion = total_misses(family, misses);
  confusion += confusion.transpose().eval();
  std::vector<std::pair<Index, Index>> links;
  Indices inside{0};
  Indices outside = first_indices(family.classes());
  std::erase(outside, 0);
  while (!outside.empty()) {
    Index child = 0;
    Index parent = 0;
    Matrix(confusion(at(outside), at(inside))).maxCoeff(&child, &parent);
    links.emplace_back(outside[child], inside[parent]);
    inside.push_back(outside[child]);
    std::erase(outside, inside.back());
  }
  return links;
}

// Returns gᵀA⁻¹g with room for the noise of g. A is the Gram matrix weighted by the squared misses.
double separation_bound(const Design& design, const RowValues& squared_misses, const Ridge& pins,
                        const Vector& gradient, const Vector& gradient_noise) {
  const Weights weights(design.rows(), squared_misses.view());
  Matrix a = gram(design, weights) / weights.scale();
  pins.add_to(a, 1);
  const Vector floors = 1e-9 * a.diagonal();
  const Factor factor = cholesky(std::move(a), floors);
  if (factor.rank() < design.cols()) return kInfinity;
  return gradient.dot(factor.solve(gradient)) +
         (gradient_noise.size() > 0 ? factor.inverse_norm(gradient_noise) : 0);
}

// With one score, the miss of a row at an edge is the size of its slope. Any other row has the
// margin 0, so any weight will do for it.
Matrix squared_slopes(const Design& design, const Family& family, const Matrix& params) {
  return row_derivatives(design, family, params, Curvature::none)
      .by_score.cwiseAbs2()
      .cwiseMin(1e300);
}

// Keeping only the pairs of classes on a tree makes A block diagonal in the differences along its
// edges. The gradient for an edge's difference is the sum of those for the classes beyond it.
bool rules_out_separation(const Design& design, const Family& any, const Ridge& pins,
                          const Vector& point, const Vector& whole_gradient,
                          const Vector& gradient_noise) {
  constexpr double kLimit = 0.25;
  const Matrix params = point.reshaped(design.cols(), any.width());
  if (any.classifier() == nullptr) {
    const auto squares =
        RowValues::of<squared_slopes>(design.source(), design.rows(), 1, design, any, params);
    return separation_bound(design, squares, pins, whole_gradient, gradient_noise) < kLimit;
  }
  const Classifier& family = *any.classifier();
  const RowValues misses = misses_at(design, family, params);
  Matrix gradient = whole_gradient.reshaped(design.cols(), family.width());
  const auto links = confusion_tree(family, misses.view());
  double bound = 0;
  for (auto link = links.rbegin(); link != links.rend() && bound < kLimit; ++link) {
    const Index child = link->first;
    const Index parent = link->second;
    const auto squares = RowValues::of<squared_misses>(design.source(), design.rows(), 1, family,
                                                       misses.view(), child, parent);
    bound += separation_bound(design, squares, pins, gradient.col(child - 1), gradient_noise);
    if (parent > 0) gradient.col(parent - 1) += gradient.col(child - 1);
  }
  return bound < kLimit;
}

// Returns the image under the null vectors of each settled row that they move by more than
// rounding, scaled to a largest entry of 1.
Matrix free_rows(const Design& design, const ArrayView& settled, const Matrix& null,
                 const Matrix& null_errors, const Rounding& rounding) {
  using Entries = std::vector<double>;
  const Matrix sizes = null.cwiseAbs();
  const Matrix doubt = (1e-9 * sizes).cwiseMin((16 * null_errors) + (1e-13 * sizes));
  const auto collect = [&](Block& block, Entries& found) {
    const RowRange rows = block.rows();
    const auto z = block.panel().topRows(rows.count);
    const Matrix images = z * null;
    const Matrix stored =
        (z.array() != 0).select(z.cwiseAbs().rowwise() + rounding.origin.cwiseAbs().transpose(), 0);
    const Matrix noise = (Matrix(4 * stored * rounding.epsilons.asDiagonal()) * sizes) +
                         (Matrix(z.cwiseAbs()) * doubt);
    for (Index i = 0; i < rows.count; ++i) {
      if (settled(rows.first + i) == 0) continue;
      const Vector image =
          (images.row(i).array().abs() > noise.row(i).array()).select(images.row(i), 0).transpose();
      const double largest = image.lpNorm<Eigen::Infinity>();
      if (largest == 0) continue;
      for (const double entry : image) found.push_back(entry / largest);
    }
  };
  const Entries all = sum_over_blocks(
      design, {.products = 2, .width = null.cols(), .needs_panel = true}, [] { return Entries(); },
      collect,
      [](auto& total, const auto& next) { total.insert(total.end(), next.begin(), next.end()); });
  return Eigen::Map<const Matrix>(all.data(), null.cols(), count_of(all) / null.cols()).transpose();
}

Matrix ones_beside(const ArrayView& values) { return Matrix::Ones(values.rows, 1); }

// A positive count belongs to both classes, since its score cannot run off either way.
Matrix shares_of_counts(const ArrayView& y) {
  return Matrix::NullaryExpr(y.rows, 1, [&](Index i, Index) { return y(i) > 0 ? 0.5 : 0; });
}

}  // namespace

std::shared_ptr<const Classifier> as_classes(const std::shared_ptr<const Family>& family) {
  if (family->classifier() != nullptr) return {family, family->classifier()};
  const ArrayView& y = family->y();
  Response shares{y, family->weights()};
  if (family->edges() == Edges::zero) {
    shares.held = {RowValues::of<shares_of_counts>(y.source(), y.rows, 1, y)};
    shares.y = shares.held[0].view();
  }
  return std::make_shared<Binomial>(shares);
}

bool estimate_exists(const Reparameterization& basis, const Family& family,
                     const SolverSummary& summary) {
  // Rounding gives separated data an optimum far out, whose existence proves nothing.
  Vector noise;
  if (!basis.regressors().penalized())
    noise = basis.whitening_noise() * std::sqrt(family.curvatures().sum());
  // The pull of separated rows can vanish in the rounding of the others' gradients.
  const double decrement_squared =
      std::max(summary.decrement_squared, 1e-24 * family.weights().total());
  if (noise.size() == 0 && decrement_squared < summary.evaluation.existence_bound) return true;
  const Design& design = basis.design();
  const Vector& point = summary.evaluated_point;
  const Vector& gradient = summary.evaluation.gradient;
  const SampledDesign sample(design, family.width() * (2 * design.cols() + 2048));
  if (Source* source = design.source()) {
    if (source->run_on_one<rules_out_separation>(design, family, basis.ridge(), point, gradient,
                                                 noise))
      return true;
  } else if (kMinRowsPerSampledRow * sample.rows() < design.rows()) {
    if (rules_out_separation(sample, *family.sampled(sample), basis.ridge(), point, gradient,
                             noise))
      return true;
  }
  return rules_out_separation(design, family, basis.ridge(), point, gradient, noise);
}

// Rows that are still in doubt have margin 0 along any separating direction, so it lies in their
// null space. Whether some direction there favours all the other rows is the same question in
// fewer dimensions, and a fit answers it. It ends at a point that classifies every row rightly.
Matrix separating_direction(const Reparameterization& basis, const Rounding& rounding,
                            const Classifier& family, const Matrix& params) {
  // The solver cannot push a miss much below the rounding of its columns.
  const double in_doubt =
      std::clamp(basis.whitening_noise().lpNorm<Eigen::Infinity>() * 10, 1e-5, 0.03);
  const Index width = family.width();
  const RowValues misses = misses_at(basis.standardized(), family, basis.to_standardized(params));
  const MarginDesign design(basis.standardized(), family);
  Source* source = design.source();
  const auto between = [&](double least, double most) {
    return RowValues::of<misses_between>(source, design.rows(), 1, misses.view(), least, most);
  };
  const double doubt = in_doubt * family.weights().mean();
  const RowValues doubtful = between(doubt, kInfinity);

  const Weights weights(design.rows(), doubtful.view());
  const Vector pins = basis.pins().replicate(width, 1);
  const Rounding repeated{rounding.epsilons.replicate(width, 1),
                          rounding.origin.replicate(width, 1), 0};
  Matrix moments = gram(design, weights);
  moments.diagonal() += pins;
  const RankRevealingFactor space = analyze_columns(design, weights, moments, pins, repeated);
  if (space.full_rank()) return {};

  const auto free =
      RowValues::of<free_rows>(source, -1, space.null.cols(), design, between(0, doubt).view(),
                               space.null, space.null_errors, repeated);
  const ArrayView& rows = free.view();
  if (rows.rows == 0) return {};
  const auto ones = RowValues::of<ones_beside>(source, rows.rows, 1, rows);
  const Response all_events{ones.view(), Weights(rows.rows, ones.view())};
  const Solution fit = solve_by_newton({rows, std::make_shared<Binomial>(all_events), false}, {},
                                       {.solver = Solver::newton, .needs_direction = true});
  if (!fit.separated) return {};
  return Matrix(space.null * fit.direction).reshaped(basis.standardized().cols(), width);
}

}  // namespace lmfast
