#include "lmfast/pass/sandwich.hpp"

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/kernel/products.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/pass/moving_sums.hpp"

namespace lmfast {
namespace {

// Up to this many values, each task keeps every cluster's sum.
constexpr Index kMaxClusterSums = 1 << 19;

[[noreturn]] void refuse_full_leverage(Index row) {
  throw InvalidRow(
      "row ", row,
      " has leverage 1, to rounding: it alone decides a coefficient, so no robust error can be had "
      "for that. Is it the only row of a level, or a code for missing values?");
}

// (I − hat)^−power · derivative, by the binomial series. The eigenvalues of `hat` lie in [0, 1].
Vector inflated(const Matrix& hat, double power, Vector derivative, Index row) {
  constexpr int kMaxTerms = 1000000;
  Vector term = derivative;
  for (int k = 1; term.lpNorm<1>() > kEpsilon * derivative.lpNorm<1>(); ++k) {
    if (k == kMaxTerms) refuse_full_leverage(row);
    term = (hat.lazyProduct(term) * ((power + k - 1) / k)).eval();
    derivative += term;
  }
  return derivative;
}

struct Sums {
  LossTotals totals;
  Matrix grams;
  Matrix meat;
  bool triangular;
  ClusterSums clusters;  // if it has no codes, it has a column for every cluster
  MovingSums windows;

  void operator+=(const Sums& next) {
    totals += next.totals;
    grams += next.grams;
    if (clusters.codes == next.clusters.codes) {
      clusters.sums += next.clusters.sums;
    } else {
      clusters += next.clusters;
    }
    if (windows.lags > 0) windows += next.windows;
    if (triangular) return append_rows(meat, next.meat);
    meat += next.meat;
  }
  static auto members(auto& self) {
    return std::tie(self.totals, self.grams, self.meat, self.triangular, self.clusters,
                    self.windows);
  }
};

class SandwichPass {
 public:
  SandwichPass(const Design& design, const Loss& loss, const Matrix& params,
               const Matrix& whitening, Curvature curvature, const MeatRecipe* meat)
      : design_(design),
        loss_(loss),
        params_(params),
        whitening_(whitening),
        clusters_(meat != nullptr ? meat->clusters : nullptr),
        leverage_(meat != nullptr && meat->leverage_power > 0 ? meat : nullptr),
        curvature_(leverage_ != nullptr ? Curvature::expected : curvature),
        cols_(whitening.size() > 0 ? whitening.cols() : design.cols()),
        width_(loss.width()),
        grams_(loss.grams(curvature)),
        meat_cols_(meat != nullptr && clusters_ == nullptr ? width_ * cols_ : 0),
        lagged_(meat != nullptr && meat->lags > 0 ? meat : nullptr),
        triangular_(meat != nullptr && meat->triangular) {
    if (clusters_ == nullptr) return;
    if (design.source() != nullptr || clusters_->count() * params.size() <= kMaxClusterSums) {
      held_clusters_ = std::max<Index>(clusters_->count(), 1);
    } else {
      derivatives_.resize(design.rows(), width_);
    }
  }

  // Sums over the rows that are in memory.
  Sums collect() {
    const Index triangles = Index{whitening_.size() > 0} + Index{leverage_ != nullptr};
    const Workload workload{.products = 1 + Index{held_clusters_ > 0} + (triangles * cols_ / 2),
                            .width = width_,
                            .grams = grams_ + (meat_cols_ > 0 ? width_ * width_ : 0),
                            .needs_panel = !by_block(),
                            .other_sums = held_clusters_ * params_.size()};
    const auto zero = [&] {
      ClusterSums clusters{{}, Matrix::Zero(params_.size(), held_clusters_)};
      return Sums{
          {},
          Matrix::Zero(cols_, grams_ * cols_),
          Matrix::Zero(meat_cols_, meat_cols_),
          triangular_,
          std::move(clusters),
          lagged_ != nullptr ? MovingSums::of(Matrix(0, meat_cols_), lagged_->lags) : MovingSums{}};
    };
    return sum_over_blocks(design_, workload, zero, std::bind_front(&SandwichPass::add, this));
  }

  // Clusters can span chunks, so a chunk has to give the sums of each.
  static Sums of_chunks(const Design& design, const Loss& loss, const Matrix& params,
                        const Matrix& whitening, Curvature curvature, const MeatRecipe* meat) {
    if (Source* source = design.source())
      return source->run<of_chunks>(design, loss, params, whitening, curvature, meat);
    SandwichPass pass(design, loss, params, whitening, curvature, meat);
    Sums sums = pass.collect();
    if (pass.clusters_ == nullptr) return sums;
    sums.clusters.codes = pass.clusters_->codes();
    if (pass.derivatives_.size() > 0)
      sums.clusters.sums =
          materialize(ClusterDesign(design, pass.derivatives_, *pass.clusters_)).transpose();
    sums.clusters.sums.conservativeResize(Eigen::NoChange, pass.clusters_->count());
    return sums;
  }

  [[nodiscard]] SandwichSums finish(Sums sums) const {
    for (Index k = 0; k < grams_; ++k) symmetrize(sums.grams.middleCols(k * cols_, cols_));
    if (!triangular_) symmetrize(sums.meat);
    Meat meat{std::move(sums.meat), triangular_};
    if (lagged_ != nullptr) {
      meat = {sums.windows.root(), true};
    } else if (held_clusters_ > 0) {
      meat = meat_of(InputDesign(false, ArrayView::of(sums.clusters.sums).transposed()));
    } else if (clusters_ != nullptr) {
      meat = meat_of(ClusterDesign(design_, derivatives_, *clusters_));
    }
    return {sums.totals, grams_ > 0 ? loss_.hessian(std::move(sums.grams)) : Matrix(),
            std::move(meat)};
  }

 private:
  // Whether the block's own products are enough, as they are for most fits.
  [[nodiscard]] bool by_block() const {
    return whitening_.size() == 0 && leverage_ == nullptr && held_clusters_ == 0 && !triangular_ &&
           lagged_ == nullptr && meat_cols_ <= cols_;
  }

  void add(Block& block, Sums& sums) {
    const RowRange rows = block.rows();
    PanelView<double> derivative = block.scores(params_);
    const PanelView<double> roots = block.scratch(1, loss_.grams(curvature_));
    sums.totals += loss_.differentiate(rows, derivative, curvature_, roots);
    if (held_clusters_ > 0) {
      add_by_cluster(block.panel(), derivative,
                     clusters_->of_rows().subspan(rows.first, rows.count), sums.clusters.sums);
    } else if (clusters_ != nullptr) {
      derivatives_.middleRows(rows.first, rows.count) = derivative.topRows(rows.count);
    }

    if (by_block()) {
      for (Index k = 0; k < grams_; ++k)
        block.add_gram(roots.col(k).data(), sums.grams.middleCols(k * cols_, cols_));
      if (meat_cols_ > 0) block.add_gram(derivative.col(0).data(), sums.meat);
      return;
    }

    Lookahead& ahead = block.lookahead();
    const PanelView<double> z = whitening_.size() > 0 ? block.scratch(2, cols_) : block.panel();
    if (whitening_.size() > 0) kernel::multiply_triangular(block.panel(), whitening_, z, ahead);
    if (leverage_ != nullptr)
      inflate(rows, z, roots, block.scratch(3, width_ * leverage_->root->cols()), derivative,
              ahead);
    const PanelView<double> work = block.scratch(4, std::max(cols_, meat_cols_));
    for (Index k = 0; k < grams_; ++k) {
      kernel::scale_rows(z, roots.col(k).data(), columns(work, 0, cols_));
      kernel::add_gram(columns(work, 0, cols_), sums.grams.middleCols(k * cols_, cols_), ahead);
    }
    if (meat_cols_ == 0) return;
    for (Index k = 0; k < width_; ++k)
      kernel::scale_rows(z, derivative.col(k).data(), columns(work, k * cols_, cols_));
    if (lagged_ != nullptr) {
      const Weights& weights = *lagged_->weights;
      const Indices live =
          indices_where(rows.count, [&](Index i) { return weights[rows.first + i] > 0; });
      sums.windows += MovingSums::of(Matrix(work(at(live), kAll)), lagged_->lags);
      return;
    }
    if (triangular_) return append_rows(sums.meat, work);
    kernel::add_gram(work, sums.meat, ahead);
  }

  // Applies the leverage correction. With several scores, a row's leverage is the matrix
  // W·(I ⊗ z)ᵀ·H⁻¹·(I ⊗ z), where W is the row's Hessian with respect to its scores.
  void inflate(RowRange rows, const PanelView<double>& z, const PanelView<double>& roots,
               PanelView<double> lifted, MatrixRef derivative, Lookahead& ahead) const {
    const Matrix& root = *leverage_->root;
    const double power = leverage_->leverage_power;
    for (Index k = 0; k < width_; ++k) {
      kernel::multiply_triangular(z, root.middleRows(k * cols_, cols_),
                                  lifted.middleCols(k * root.cols(), root.cols()), ahead);
    }
    if (width_ > 1) {
      for (Index i = 0; i < rows.count; ++i) {
        if (derivative.row(i).isZero(0)) continue;
        Matrix image = lifted.row(i);
        image.resize(root.cols(), width_);
        const Matrix hat =
            loss_.hessian(roots.row(i).cwiseAbs2()) * Matrix(image.transpose() * image);
        derivative.row(i) = inflated(hat, power, derivative.row(i), rows.first + i);
      }
      return;
    }
    Eigen::ArrayXd rest = Eigen::ArrayXd::Ones(z.rows());
    for (const auto column : lifted.colwise())
      rest -= (roots.col(0).array() * column.array()).square();
    if (Index worst = 0; rest.minCoeff(&worst) < 1e-10) refuse_full_leverage(rows.first + worst);
    if (power < 1) rest = rest.sqrt();
    derivative.col(0).array() /= rest;
  }

  // With few clusters, a Gram matrix would lose its small directions.
  [[nodiscard]] Meat meat_of(const Design& contributions) const {
    const Weights ones(contributions.rows());
    const bool triangular = triangular_ || contributions.rows() <= 4 * width_ * cols_;
    const auto summary = [&](const Design& rows) {
      return Meat{triangular ? triangular_factor(rows, ones) : gram(rows, ones), triangular,
                  rows.rows()};
    };
    if (whitening_.size() == 0) return summary(contributions);
    const Matrix whitening = block_diagonal(whitening_, width_);
    return summary(TransformedDesign(contributions, whitening));
  }

  const Design& design_;
  const Loss& loss_;
  const Matrix& params_;
  const Matrix& whitening_;
  const Clusters* clusters_;
  const MeatRecipe* leverage_;
  Curvature curvature_;
  Index cols_;
  Index width_;
  Index grams_;
  Index meat_cols_;  // 0 unless the meat is summed row by row
  const MeatRecipe* lagged_;
  bool triangular_;
  Index held_clusters_ = 0;
  Matrix derivatives_;  // of every row, for clusters too many to hold
};

}  // namespace

SandwichSums sandwich(const Design& design, const Loss& loss, const Matrix& params,
                      const Matrix& whitening, Curvature curvature, const MeatRecipe* meat) {
  SandwichPass pass(design, loss, params, whitening, curvature, meat);
  if (design.source() == nullptr) return pass.finish(pass.collect());
  return pass.finish(SandwichPass::of_chunks(design, loss, params, whitening, curvature, meat));
}

Matrix block_diagonal(const Matrix& block, Index count) {
  Matrix all = Matrix::Zero(count * block.rows(), count * block.cols());
  for (Index k = 0; k < count; ++k)
    all.block(k * block.rows(), k * block.cols(), block.rows(), block.cols()) = block;
  return all;
}

}  // namespace lmfast
