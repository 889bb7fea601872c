#include "lmfast/inference/lone_directions.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/linalg/product.hpp"
#include "lmfast/linalg/rank.hpp"
#include "lmfast/pass/row_forms.hpp"

namespace lmfast {
namespace {

// The weights times a power of a pseudo-random number that a cluster's rows share.
Matrix marked_weights(const Weights& weights, const ArrayView& cluster, Index draw, Index power) {
  return Matrix::NullaryExpr(weights.rows(), 1, [&](Index i, Index) {
    const double mark = pseudo_random((2 * static_cast<Index>(cluster(i))) + draw);
    return weights[i] / weights.scale() * (power == 1 ? mark : mark * mark);
  });
}

// The weights, with 0 for the rows of leverage 1. `root` is that of the inverse Gram matrix.
Matrix weights_of_shared_rows(const Design& design, const Weights& weights, const Matrix& root) {
  const Vector unit_leverages = quadratic_forms(design, root);
  return Matrix::NullaryExpr(weights.rows(), 1, [&](Index i, Index) {
    return weights[i] * unit_leverages[i] < 1 - 1e-9 ? weights[i] / weights.scale() : 0;
  });
}

struct Search {
  Index rank = 0;  // of the design
  Matrix directions;
};

// Let D multiply each cluster's rows by its own random number. Then D·Z·v stays in the span of Z
// just when v is a sum of lone directions. For orthonormal Z, the part that leaves the span has the
// squared length vᵀ·(ZᵀD²Z − (ZᵀDZ)²)·v. Two draws rule out that two clusters tie by chance.
// Without clusters it is simpler: the lone directions are those of the rows of leverage 1.
Search search(const Design& design, const Weights& weights, const ArrayView& cluster) {
  const Factor factor = cholesky(gram(design, weights));
  const Matrix root = factor.whitening(design.cols());
  const auto whitened_gram = [&](RowValues values) {
    const Matrix moments = gram(design, *DerivedWeights(weights, std::move(values)));
    return product(root.transpose(), product(moments, root));
  };
  Source* source = design.source();
  const Index rows = design.rows();
  Matrix seen = Matrix::Zero(factor.rank(), factor.rank());  // Lone directions are its null space.
  if (cluster.given()) {
    const auto moments = [&](Index draw, Index power) {
      return whitened_gram(
          RowValues::of<marked_weights>(source, rows, 1, weights, cluster, draw, power));
    };
    for (const Index draw : {0, 1}) {
      const Matrix first = moments(draw, 1);
      seen += moments(draw, 2) - product(first, first);
    }
  } else {
    seen = whitened_gram(
        RowValues::of<weights_of_shared_rows>(source, rows, 1, design, weights, root));
  }
  const Matrix null =
      suspected_dependence(cholesky(seen, Vector::Constant(factor.rank(), 1e-9)), seen).null;
  if (null.size() == 0) return {factor.rank(), {}};
  return {factor.rank(), product(root, null.colwise().normalized())};
}

// A direction that is lone in all the rows is lone in any sample of them, or null.
bool ruled_out_by_sample(const Design& design, const Weights& weights, const ArrayView& cluster) {
  if (design.source() != nullptr) return false;
  const SampledDesign sample(design, (4 * design.cols()) + 1024);
  if (8 * sample.rows() > design.rows()) return false;
  const Matrix sampled_weights = sample.gather(weights.values());
  const Matrix sampled_cluster = sample.gather(cluster);
  const Search found = search(sample, weights.part(sample.rows(), ArrayView::of(sampled_weights)),
                              ArrayView::of(sampled_cluster));
  return found.rank == design.cols() && found.directions.size() == 0;
}

}  // namespace

Matrix lone_directions(const Design& design, const Weights& weights, const ArrayView& cluster) {
  if (ruled_out_by_sample(design, weights, cluster)) return {};
  return std::sqrt(weights.scale()) * search(design, weights, cluster).directions;
}

}  // namespace lmfast
