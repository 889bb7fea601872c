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
  double shape = kNaN;  // Tweedie's power, or a given θ of the negative binomial
};

// The response, weights and offset, in the form that a family's loss reads.
struct Response {
  ArrayView y;
  Weights weights;
  ArrayView offset;
  Index classes = 0;
  double shape = kNaN;
  std::vector<RowValues> held;   // This owns what the views show, if it is not the caller's.
  double perfect_loss = 0;       // The deviance is 2·(loss − perfect_loss).
  double log_constant = 0;       // The log-likelihood is log_constant − loss.
  double weighted_total = kNaN;  // Σ w·y in working weights, if read() came by it
};

// The best fit with no slopes.
struct NullModel {
  Eigen::RowVectorXd intercepts;
  double loss = kNaN;  // in working weights; NaN asks for a pass to measure it
};

// The values of y whose loss falls for ever as the score runs off. Only with such rows can an
// estimate fail to exist.
enum class Edges : std::uint8_t { none, zero, classes };

class Classifier;

class Family : public Loss {
 public:
  // Checks the caller's arrays. A family that transforms them, or takes trials, defines its own.
  static Response read(const Observations& data, const Weights& weights) {
    if (data.trials.given()) throw InvalidInput("only a binomial model takes trials");
    return {data.y, weights, data.offset, data.classes, data.shape};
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
  // The constant offset that is most like the actual ones. It is not finite unless they all are.
  [[nodiscard]] virtual double typical_offset() const {
    return weighted_sum(offset(), weights()) / weights().total();
  }
  // The loss and the result are both in the units of the weights as given.
  [[nodiscard]] virtual double log_likelihood(double loss) const {
    return response_.log_constant - loss;
  }
  // Whether the shape must be estimated before this family can be used.
  [[nodiscard]] virtual bool lacks_shape() const { return false; }
  // Whether the loss is infinite unless every score, with its offset, is positive.
  [[nodiscard]] virtual bool needs_positive_scores() const { return false; }
  // Whether the mean is the exponential of the score.
  [[nodiscard]] virtual bool has_log_link() const { return false; }
  [[nodiscard]] virtual Edges edges() const { return Edges::none; }
  // Returns this family as a Classifier, whose data can be separated, or null if it is not one.
  [[nodiscard]] virtual const Classifier* classifier() const { return nullptr; }
  // The number of columns of coefficients that an L1 penalty falls on.
  [[nodiscard]] virtual Index penalized_scores() const { return width(); }

  // Makes a family of the same kind for other rows.
  [[nodiscard]] virtual std::unique_ptr<Family> on(const Response& response) const = 0;

  // The values of the new weights must outlive the result.
  [[nodiscard]] std::unique_ptr<Family> reweighted(const Weights& weights) const {
    return on({y(), weights, offset(), response_.classes, response_.shape});
  }

  // Makes the family for a sample of rows that are in memory, with weights in the same units.
  [[nodiscard]] std::unique_ptr<Family> sampled(const SampledDesign& sample) const {
    const std::vector copies{RowValues(sample.gather(y())),
                             RowValues(sample.gather(weights().values())),
                             RowValues(sample.gather(offset()))};
    return on({copies[0].view(), weights().part(sample.rows(), copies[1].view()), copies[2].view(),
               response_.classes, response_.shape, copies});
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

  // Half the unit deviance of each row in a packet, and its derivatives by the score.
  struct RowTerms {
    simd::Packet loss;
    simd::Packet slope;
    simd::Packet curvature;
    simd::Packet expected;  // the curvature's mean over y
  };

  // Implements differentiate() for one score, from terms(y, z, first(y, z)) for z = score + offset.
  // The first step has a loop of its own, since a short body lets many packets be in flight at
  // once. Rows without weight are given y = z = 1, which every family allows.
  template <class First, class Terms>
  LossTotals differentiate_by(const First& first, const Terms& terms, RowRange range,
                              MatrixRef& scores, Curvature wanted, MatrixRef& roots) const {
    using simd::Packet;
    Rows rows(*this, range);
    const Index count = scores.rows();
    double* score = scores.data();
    double* root = roots.data();
    Rows::Buffer begun(count);
    for (Index i = 0; i < count; i += simd::kLanes) {
      const auto live = simd::load(&rows.weight[i]) > 0;
      const Packet one = simd::broadcast(1.0);
      const Packet y = live ? simd::load(&rows.y[i]) : one;
      const Packet z = live ? simd::load(score + i) + simd::load(&rows.offset[i]) : one;
      simd::store(&rows.y[i], y);
      simd::store(score + i, z);
      simd::store(&begun[i], first(y, z));
    }
    Packet loss{};
    Packet curvature{};
    for (Index i = 0; i < count; i += simd::kLanes) {
      const Packet w = simd::load(&rows.weight[i]);
      const RowTerms row =
          terms(simd::load(&rows.y[i]), simd::load(score + i), simd::load(&begun[i]));
      loss += w * row.loss;
      curvature += w * row.curvature;
      simd::store(score + i, w * row.slope);
      if (wanted == Curvature::none) continue;
      simd::store(root + i,
                  simd::sqrt(w * (wanted == Curvature::expected ? row.expected : row.curvature)));
    }
    return {.loss = simd::sum(loss), .curvature = simd::sum(curvature), .least_miss = 0};
  }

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
    out.call<rebuild>(this->y(), this->weights(), this->offset(), this->response().classes,
                      this->response().shape);
  }

 private:
  friend Derived;
  template <class... Arguments>
  explicit FamilyOf(const Arguments&... arguments) : Base(arguments...) {}

  static Derived rebuild(const ArrayView& y, const Weights& weights, const ArrayView& offset,
                         Index classes, double shape) {
    return Derived({y, weights, offset, classes, shape});
  }
};

struct FamilyKind {
  std::string_view name;
  std::shared_ptr<const Family> (*make)(const Observations& data, const Weights& weights);
  simd::Packet (*inverse_link)(simd::Packet score);  // null if a row has several scores
};

const FamilyKind& find_family(std::string_view name);

}  // namespace lmfast
