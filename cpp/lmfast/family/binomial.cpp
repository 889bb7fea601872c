#include "lmfast/family/binomial.hpp"
#include "lmfast/family/outcomes.hpp"

namespace lmfast {

using simd::kLanes;
using simd::Packet;

namespace {

// The probability of the outcome that did not happen.
Packet miss(const Sigmoid& sigmoid, Packet y) {
  return ((1.0 - y) * sigmoid.event()) + (y * sigmoid.no_event());
}

// +1 for an event, −1 for none, and 0 for a row that holds both.
Packet side(Packet y) {
  return (y == 1 ? simd::broadcast(1.0) : Packet{}) - (y == 0 ? simd::broadcast(1.0) : Packet{});
}

// (1 + a)(1 + b) − 1
template <class T>
T compound(T a, T b) {
  return a + b + (a * b);
}

// −Σ share·log(share) over the two outcomes.
double entropy(double events, double others) {
  if (events == 0 || others == 0) return 0;
  return ((events * std::log1p(others / events)) + (others * std::log1p(events / others))) /
         (events + others);
}

double log_factorial(double n) {
  const auto exact = [](double value) { return log_gamma(value + 1); };
  static const Vector kTable = Vector::LinSpaced(1024, 0, 1023).unaryExpr(exact);
  return n < 1024 && n == std::floor(n) ? kTable[static_cast<Index>(n)] : exact(n);
}

Matrix shares_and_weights(const ArrayView& y, const ArrayView& trials, const Weights& given) {
  Matrix both(y.rows, 2);
  for (Index i = 0; i < y.rows; ++i) {
    both(i, 0) = trials(i) > 0 ? y(i) / trials(i) : 0;
    both(i, 1) = given[i] / given.scale() * trials(i);
  }
  return both;
}

// Checks the outcomes. Returns the loss of a perfect fit, and Σ w·log C(trials, successes). Without
// trials, y is a share and its weight counts them, as in R.
Vector binomial_constants(const ArrayView& y, const ArrayView& all_trials, const Weights& given) {
  if (Source* source = y.source()) return source->run<binomial_constants>(y, all_trials, given);
  Vector sums = Vector::Zero(2);
  for (Index i = 0; i < y.rows; ++i) {
    double weight = given[i] / given.scale();
    const double trials = all_trials.given() ? all_trials(i) : std::exchange(weight, 1);
    const double successes = all_trials.given() ? y(i) : y(i) * trials;
    if (!(successes >= 0 && successes <= trials))
      refuse_value(y, "y", i, 0, "it must lie between 0 and trials");
    sums[0] += weight * trials * entropy(successes, trials - successes);
    sums[1] += weight * (log_factorial(trials) - log_factorial(successes) -
                         log_factorial(trials - successes));
  }
  return sums;
}

// The rule for sum_outcomes(), whose constant is 0 unless some row holds both outcomes.
struct Shares {
  static OutcomeRange range(double /*shape*/) {
    return {0, 1, "a share must lie between 0 and 1; counts of successes need trials"};
  }
  static Packet constant(Packet y, double /*shape*/) { return y * (1.0 - y); }
};

}  // namespace

Response Binomial::read(const Observations& data, const Weights& weights) {
  Response response{data.y, weights, data.offset, 2};
  if (!data.trials.given()) {
    if (data.classes > 0) return response;
    const Vector sums = sum_outcomes<Shares>(data.y, weights, 0);
    response.weighted_total = sums[0];
    if (sums[1] == 0) return response;
  } else if (Weights(data.y.rows, data.trials, "trials").positive_rows() == 0) {
    throw InvalidInput("trials is zero for every row");
  }
  const Vector constants = binomial_constants(data.y, data.trials, weights);
  response.perfect_loss = constants[0];
  response.log_constant = constants[1];
  if (!data.trials.given()) return response;
  const auto both = RowValues::of<shares_and_weights>(data.y.source(), data.y.rows, 2, data.y,
                                                      data.trials, weights);
  response.y = both.view().column(0);
  response.weights = Weights(data.y.rows, both.view().column(1));
  response.weights.require_positive();
  response.held = {both};
  return response;
}

LossTotals Binomial::differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                                   MatrixRef roots) const {
  const Rows rows(*this, range);
  const Index count = scores.rows();
  double* score = scores.data();

  // The exponentials get a loop of their own: a short body lets many be in flight at once.
  Rows::Buffer odds(count);
  Packet least_margin = simd::broadcast(kInfinity);
  for (Index i = 0; i < count; i += kLanes) {
    const auto live = simd::load(&rows.weight[i]) > 0;
    const Packet margin = side(simd::load(&rows.y[i])) * simd::load(score + i);
    least_margin = simd::min(live ? margin : least_margin, least_margin);
    const Packet z = live ? simd::load(score + i) + simd::load(&rows.offset[i]) : Packet{};
    simd::store(score + i, z);
    simd::store(&odds[i], Sigmoid::odds_of(z));
  }

  // With unit weights, Σ log(1 + odds) is the logarithm of one product, which cannot overflow.
  static_assert(kMaxBlockRows < std::numeric_limits<double>::max_exponent);
  const bool uniform = weights().uniform();
  const bool wants_roots = wanted != Curvature::none;
  Packet product{};
  Packet loss{};
  Packet curvature{};
  Packet least_miss = simd::broadcast(kInfinity);
  for (Index i = 0; i < count; i += kLanes) {
    const Packet w = simd::load(&rows.weight[i]);
    const Packet y = simd::load(&rows.y[i]);
    const Packet z = simd::load(score + i);
    const Sigmoid sigmoid(z, simd::load(&odds[i]));
    loss += w * z * (z < 0 ? -y : 1.0 - y);
    if (uniform) {
      product = compound(product, w * sigmoid.odds());
    } else {
      loss += w * sigmoid.excess();
    }
    const Packet q = miss(sigmoid, y);
    least_miss = simd::min(w > 0 ? w * q * q : least_miss, least_miss);
    curvature += w * sigmoid.variance();
    simd::store(score + i, w * (((1.0 - y) * sigmoid.event()) - (y * sigmoid.no_event())));
    if (wants_roots) simd::store(roots.data() + i, simd::sqrt(w * sigmoid.variance()));
  }
  double whole_product = 0;
  simd::unroll<kLanes>(
      [&](int lane) { whole_product = compound<double>(whole_product, product[lane]); });
  return {simd::sum(loss) + std::log1p(whole_product), simd::sum(curvature),
          simd::smallest(least_margin), simd::smallest(least_miss)};
}

void Binomial::write_misses(RowRange range, PanelView<double> scores, MatrixRef out) const {
  Rows rows(*this, range);
  Vector no_event(scores.rows());
  for (Index i = 0; i < scores.rows(); i += kLanes) {
    const Sigmoid sigmoid(simd::load(&scores(i, 0)) + simd::load(&rows.offset[i]));
    simd::store(&no_event[i], sigmoid.no_event());
    simd::store(&scores(i, 0), sigmoid.event());
  }
  write_miss(rows.weight * rows.y, no_event, out.col(0));
  write_miss(rows.weight * (1 - rows.y), scores.col(0), out.col(1));
}

}  // namespace lmfast
