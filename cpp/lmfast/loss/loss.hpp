// A loss is a classifier's negative log-likelihood as a function of each row's scores. Solvers
// and the separation check know a model only through this interface.
#pragma once

#include <memory>

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/loss/smooth_loss.hpp"

namespace lmfast {

class Loss : public SmoothLoss {
 public:
  // A row's class index. With two classes it may be a share, for a row that holds both.
  [[nodiscard]] const ArrayView& labels() const { return y_; }
  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] const ArrayView& offset() const { return offset_; }
  [[nodiscard]] const Vector& class_weights() const { return class_weights_; }
  [[nodiscard]] Index classes() const { return class_weights_.size(); }

  // The first class has the score 0, and so no parameters.
  [[nodiscard]] Index width() const final { return classes() - 1; }

  // How many columns of coefficients an L1 penalty falls on.
  [[nodiscard]] virtual Index penalized_scores() const { return width(); }

  // The loss of the sampled rows, which must be in memory, in the same units.
  [[nodiscard]] std::unique_ptr<Loss> sampled(const SampledDesign& sample) const {
    std::vector<Matrix> copies{sample.gather(y_), sample.gather(weights_.values()),
                               sample.gather(offset_)};
    std::unique_ptr<Loss> loss =
        make(ArrayView::of(copies[0]), weights_.part(sample.rows(), ArrayView::of(copies[1])),
             ArrayView::of(copies[2]));
    loss->owned_ = std::move(copies);
    return loss;
  }

  // The loss with other weights, whose values must outlive it.
  [[nodiscard]] std::unique_ptr<Loss> reweighted(const Weights& weights) const {
    return make(y_, weights, offset_);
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
