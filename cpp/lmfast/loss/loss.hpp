// A loss is a classifier's negative log-likelihood as a function of each row's scores. Passes,
// solvers and the separation check know a model only through this interface, one call per block.
#pragma once

#include <memory>

#include "lmfast/data/block.hpp"
#include "lmfast/data/derived_designs.hpp"

namespace lmfast {

struct LossTotals {
  double loss = 0;
  double curvature = 0;  // Σ of the second derivative by score, averaged over the classes
  // Evidence about separation, over rows of positive weight:
  double least_margin = kInfinity;  // by which the true class wins, without the offset
  double least_miss = kInfinity;    // of w·q², for the probability q of a wrong class

  void operator+=(const LossTotals& other) {
    loss += other.loss;
    curvature += other.curvature;
    least_margin = std::min(least_margin, other.least_margin);
    least_miss = std::min(least_miss, other.least_miss);
  }
};

// Second derivatives are weighted Gram matrices: those that make up the whole Hessian, or just the
// block of each class with itself, where the whole is too large.
enum class Curvature : std::uint8_t { none, full, by_class };

class Loss {
 public:
  Loss(const Loss&) = delete;
  Loss& operator=(const Loss&) = delete;
  virtual ~Loss() = default;

  // A row's class index. With two classes it may be a share, for a row that holds both.
  [[nodiscard]] const ArrayView& labels() const { return y_; }
  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] const Vector& class_weights() const { return class_weights_; }
  [[nodiscard]] Index classes() const { return class_weights_.size(); }

  // The parameters are a matrix with a column for each class but the first, whose score is 0.
  [[nodiscard]] Index width() const { return classes() - 1; }

  [[nodiscard]] virtual Index grams(Curvature curvature) const = 0;

  // Overwrites the padded `scores` with the derivative of the loss by each, and writes the square
  // roots of the row weights of each Gram matrix to `roots`.
  virtual LossTotals differentiate(RowRange rows, MatrixRef scores, Curvature curvature,
                                   MatrixRef roots) const = 0;

  // By the parameters in column order, from the Gram matrices of Curvature::full side by side.
  [[nodiscard]] virtual Matrix hessian(Matrix grams) const = 0;

  // The matrix M in the ridge penalty ½·trace(Θᵀ·A·Θ·M).
  [[nodiscard]] virtual Matrix ridge_coupling() const = 0;

  // The loss of the sampled rows, in the same units.
  [[nodiscard]] std::unique_ptr<Loss> sampled(const SampledDesign& sample) const {
    std::vector<Matrix> copies{sample.gather(y_), sample.gather(weights_.values()),
                               sample.gather(offset_)};
    std::unique_ptr<Loss> loss =
        make(ArrayView::of(copies[0]), weights_.part(sample.rows(), ArrayView::of(copies[1])),
             ArrayView::of(copies[2]));
    loss->owned_ = std::move(copies);
    return loss;
  }

  // The loss with other weights, in the given units. They must outlive it.
  [[nodiscard]] std::unique_ptr<Loss> reweighted(const Vector& weights) const {
    return make(y_, weights_.part(weights.size(), ArrayView::of(weights)), offset_);
  }

  // For each row and class, the weight that does not belong to the class times its probability.
  // It is positive wherever that weight is, however far the probability has underflowed.
  [[nodiscard]] virtual Matrix misses(const Design& design, const Matrix& params) const = 0;

 protected:
  // What the loss knows of one block's rows. Padding has weight 0.
  struct Rows {
    using Buffer = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kMaxBlockRows>;

    Rows(const Loss& loss, RowRange range)
        : y(padded(range.count)), weight(y.size()), offset(y.size()) {
      y.tail(y.size() - range.count).setZero();
      offset.setZero();
      loss.y_.read(range, y.data());
      loss.weights_.read(range, weight.data());
      if (loss.offset_.given()) loss.offset_.read(range, offset.data());
    }

    Buffer y;
    Buffer weight;
    Buffer offset;
  };

  Loss(const ArrayView& y, const Weights& weights, const ArrayView& offset, Vector class_weights)
      : y_(y), weights_(weights), offset_(offset), class_weights_(std::move(class_weights)) {}

  // The same kind of loss on other rows.
  [[nodiscard]] virtual std::unique_ptr<Loss> make(const ArrayView& y, const Weights& weights,
                                                   const ArrayView& offset) const = 0;

  static void write_misses(const Rows::Buffer& weight, const Eigen::Ref<const Vector>& probability,
                           Eigen::Ref<Vector> out) {
    const auto w = weight.head(out.size());
    out = (w > 0).select((w * probability.head(out.size()).array()).max(1e-300), 0);
  }

 private:
  ArrayView y_;
  Weights weights_;
  ArrayView offset_;
  Vector class_weights_;
  std::vector<Matrix> owned_;
};

}  // namespace lmfast
