#include "lmfast/model/errors/lone_directions.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/linalg/product.hpp"
#include "lmfast/linalg/rank.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// The weights times a power of a pseudo-random number that a cluster's rows share.
Matrix marked_weights(const Weights& weights, const ArrayView& cluster, Index draw, Index power) {
  return Matrix::NullaryExpr(weights.rows(), 1, [&](Index i, Index) {
    const double mark =
        scatter((2 * (cluster.given() ? static_cast<Index>(cluster(i)) : i)) + draw);
    return weights[i] / weights.scale() * (power == 1 ? mark : mark * mark);
  });
}

struct Search {
  Index rank = 0;  // of the design
  Matrix directions;
};

// Let D multiply each cluster's rows by its own random number. Then D·Z·v stays in the span of Z
// just when v is a sum of lone directions. For orthonormal Z, the part that leaves the span has the
// squared length vᵀ·(ZᵀD²Z − (ZᵀDZ)²)·v. Two draws rule out that two clusters tie by chance.
Search search(const Design& design, const Weights& weights, const ArrayView& cluster) {
  const Factor factor = cholesky(gram(design, weights));
  const auto kept = at(factor.kept);
  const Matrix root = factor.inverse();
  const auto moments = [&](Index draw, Index power) {
    const DerivedWeights marked(
        weights, RowValues::of<marked_weights>(design.source(), design.rows(), 1, weights, cluster,
                                               draw, power));
    return product(root.transpose(), product(Matrix(gram(design, *marked)(kept, kept)), root));
  };
  Matrix leaving = Matrix::Zero(factor.rank(), factor.rank());
  for (const Index draw : {0, 1}) {
    const Matrix first = moments(draw, 1);
    leaving += moments(draw, 2) - product(first, first);
  }
  const Matrix null =
      suspected_dependence(cholesky(leaving, Vector::Constant(factor.rank(), 1e-9)), leaving).null;
  Search found{factor.rank(), Matrix::Zero(design.cols(), null.cols())};
  if (null.size() > 0) found.directions(kept, kAll) = product(root, null.colwise().normalized());
  return found;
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
