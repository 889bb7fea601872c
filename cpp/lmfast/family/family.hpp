// A family is the distribution of y, given its scores. It is all that a method knows of a model.
// docs/architecture.md says how to add one.
#pragma once

#include <memory>

#include "lmfast/data/derived_designs.hpp"
#include "lmfast/family/loss.hpp"

namespace lmfast {

// The caller's arrays. Any but x and y may be empty.
struct Observations {
  ArrayView x;
  ArrayView y;  // for classes, their indices
  ArrayView sample_weight;
  ArrayView offset;
  ArrayView trials;
  Index classes = 0;
};

// The response, weights and offset, in the form that a family's loss reads.
struct Response {
  ArrayView y;
  Weights weights;
  ArrayView offset;
  Index classes = 0;
  std::vector<RowValues> held;  // This owns what the views show, if it is not the caller's.
  double perfect_loss = 0;      // The deviance is 2·(loss − perfect_loss).
  double log_constant = 0;      // The log-likelihood is log_constant − loss.
};

// The best fit with no slopes.
struct NullModel {
  Eigen::RowVectorXd intercepts;
  double loss = kNaN;  // in working weights; NaN asks for a pass to measure it
};

class Classifier;

class Family : public Loss {
 public:
  // Checks the caller's arrays. A family that transforms them, or takes trials, defines its own.
  static Response read(const Observations& data, const Weights& weights) {
    if (data.trials.given()) throw InvalidInput("only a logistic model takes trials");
    return {data.y, weights, data.offset, data.classes};
  }

  [[nodiscard]] const Response& response() const { return response_; }
  [[nodiscard]] const ArrayView& y() const { return response_.y; }
  [[nodiscard]] const Weights& weights() const { return response_.weights; }
  [[nodiscard]] const ArrayView& offset() const { return response_.offset; }

  // The loss's total curvature at the null model, which scales starts, preconditioners and penalty
  // grids. It is one number, or for a classifier the weight of each class.
  [[nodiscard]] const Vector& curvatures() const { return curvatures_; }

  // The result may ignore the offset, in which case it is only a starting point.
  [[nodiscard]] virtual NullModel null_model(bool intercept) const = 0;
  // Whether the loss is the squared error, which the normal equations minimise in one step.
  [[nodiscard]] virtual bool is_least_squares() const { return false; }
  // Whether the variance has a factor that the residuals estimate. If not, that is 1.
  [[nodiscard]] virtual bool has_dispersion() const { return false; }
  // Returns this family as a Classifier, whose data can be separated, or null if it is not one.
  [[nodiscard]] virtual const Classifier* classifier() const { return nullptr; }
  // The number of columns of coefficients that an L1 penalty falls on.
  [[nodiscard]] virtual Index penalized_scores() const { return width(); }

  // Makes a family of the same kind for other rows.
  [[nodiscard]] virtual std::unique_ptr<Family> on(const Response& response) const = 0;

  // The values of the new weights must outlive the result.
  [[nodiscard]] std::unique_ptr<Family> reweighted(const Weights& weights) const {
    return on({y(), weights, offset(), response_.classes});
  }

  // Makes the family for a sample of rows that are in memory, with weights in the same units.
  [[nodiscard]] std::unique_ptr<Family> sampled(const SampledDesign& sample) const {
    const std::vector copies{RowValues(sample.gather(y())),
                             RowValues(sample.gather(weights().values())),
                             RowValues(sample.gather(offset()))};
    return on({copies[0].view(), weights().part(sample.rows(), copies[1].view()), copies[2].view(),
               response_.classes, copies});
  }

 protected:
  // The values of one block's rows. The padding after them has weight 0.
  struct Rows {
    using Buffer = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kMaxBlockRows>;

    Rows(const Family& family, RowRange range)
        : y(padded(range.count)), weight(y.size()), offset(y.size()) {
      y.tail(y.size() - range.count).setZero();
      offset.setZero();
      family.y().read(range, y.data());
      family.weights().read(range, weight.data());
      if (family.offset().given()) family.offset().read(range, offset.data());
    }

    Buffer y;
    Buffer weight;
    Buffer offset;
  };

  Family(Response response, Vector curvatures)
      : response_(std::move(response)), curvatures_(std::move(curvatures)) {}

 private:
  Response response_;
  Vector curvatures_;
};

// A family derives from this, and has a constructor that takes a Response. It can then be rebuilt
// on a sample, a fold, a group or a chunk.
template <class Derived, class Base = Family>
class FamilyOf : public Base {
 public:
  [[nodiscard]] std::unique_ptr<Family> on(const Response& response) const final {
    return std::make_unique<Derived>(response);
  }

  void serialize(Writer& out) const final {
    out.call<rebuild>(this->y(), this->weights(), this->offset(), this->response().classes);
  }

 private:
  friend Derived;
  template <class... Arguments>
  explicit FamilyOf(const Arguments&... arguments) : Base(arguments...) {}

  static Derived rebuild(const ArrayView& y, const Weights& weights, const ArrayView& offset,
                         Index classes) {
    return Derived({y, weights, offset, classes});
  }
};

struct FamilyKind {
  std::string_view name;
  std::shared_ptr<const Family> (*make)(const Observations& data, const Weights& weights);
  simd::Packet (*inverse_link)(simd::Packet score);  // null if a row has several scores
};

const FamilyKind& find_family(std::string_view name);

}  // namespace lmfast
