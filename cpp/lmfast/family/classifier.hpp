// What the families of classes share. y is a class index; with two classes it may be a share, for a
// row that holds both. The first class has the score 0, and so no parameters.
#pragma once

#include "lmfast/data/labels.hpp"
#include "lmfast/family/family.hpp"

namespace lmfast {

class Classifier : public Family {
 public:
  [[nodiscard]] Index classes() const { return curvatures().size(); }
  [[nodiscard]] Index width() const final { return classes() - 1; }
  [[nodiscard]] const Classifier* classifier() const final { return this; }
  [[nodiscard]] Edges edges() const final { return Edges::classes; }

  [[nodiscard]] NullModel null_model(bool intercept) const final {
    const Eigen::ArrayXd totals = curvatures();
    if (totals.minCoeff() == 0) {
      throw InvalidInput(
          classes() == 2 ? "y has only one class among the rows of positive weight; two are needed"
                         : "a class of y has no rows of positive weight");
    }
    if (!intercept) return {Eigen::RowVectorXd::Zero(width()), totals.sum() * std::log(classes())};
    double entropy = 0;
    for (Index k = 0; k < totals.size(); ++k) {
      const double others = totals.head(k).sum() + totals.tail(width() - k).sum();
      entropy += totals[k] * std::log1p(others / totals[k]);
    }
    return {(totals.tail(width()) / totals[0]).log().transpose(), entropy};
  }

  // Writes the "miss" of each row and class: the part of the row's weight that does not belong to
  // the class, times the probability of the class. It may overwrite the padded scores.
  virtual void write_misses(RowRange range, PanelView<double> scores, MatrixRef out) const = 0;

 protected:
  Classifier(const Response& response, Index classes)
      : Family(response, class_totals(response.y, response.weights, classes)) {}

  // A miss is positive wherever its weight is, however far the probability has underflowed.
  static void write_miss(const Rows::Buffer& weight, const Eigen::Ref<const Vector>& probability,
                         Eigen::Ref<Vector> out) {
    const auto w = weight.head(out.size());
    out = (w > 0).select((w * probability.head(out.size()).array()).max(1e-300), 0);
  }
};

}  // namespace lmfast
