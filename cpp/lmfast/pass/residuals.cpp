#include "lmfast/pass/residuals.hpp"

#include "lmfast/base/double_double.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;

constexpr int kChains = 2;  // independent sums, to hide the latency of each

struct ExactSums {
  std::vector<DoubleDouble<double>> cross;  // column-major
  Vector squares;

  void operator+=(const ExactSums& other) {
    for (std::size_t i = 0; i < cross.size(); ++i) cross[i] += other.cross[i];
    squares += other.squares;
  }
  static auto members(auto& self) { return std::tie(self.cross, self.squares); }
};

// Writes w·(y − z·coef) as high and low parts, and returns Σ w·(y − z·coef)².
double weighted_residuals(const PanelView<double>& panel, const double* y,
                          const Eigen::Ref<const Vector>& coef, const double* coef_low,
                          const double* weight, double* high, double* low) {
  Packet squares{};
  for (Index first = 0; first < panel.rows(); first += kChains * kLanes) {
    DoubleDouble<Packet> sums[kChains];
    simd::unroll<kChains>([&](int c) { sums[c].high = simd::load(y + first + (c * kLanes)); });
    for (Index j = 0; j < coef.size(); ++j) {
      const DoubleDouble<Packet> factor{simd::broadcast(-coef[j]), simd::broadcast(-coef_low[j])};
      simd::unroll<kChains>(
          [&](int c) { sums[c] += factor * simd::load(&panel.coeffRef(first + (c * kLanes), j)); });
    }
    simd::unroll<kChains>([&](int c) {
      const Index row = first + (c * kLanes);
      const DoubleDouble<Packet> residual = sums[c].normalized();
      const DoubleDouble<Packet> weighted = residual * simd::load(weight + row);
      squares = simd::multiply_add(weighted.high, residual.high, squares);
      simd::store(high + row, weighted.high);
      simd::store(low + row, weighted.low);
    });
  }
  return simd::sum(squares);
}

DoubleDouble<double> exact_dot(const double* z, const double* high, const double* low, Index rows,
                               Trickle ahead) {
  DoubleDouble<Packet> sum;
  for (Index row = 0; row < rows; row += kLanes) {
    ahead.next();
    sum +=
        DoubleDouble<Packet>{simd::load(high + row), simd::load(low + row)} * simd::load(z + row);
  }
  DoubleDouble<double> total;
  simd::unroll<kLanes>([&](int lane) { total += {sum.high[lane], sum.low[lane]}; });
  return total;
}

ExactSums exact_sums(const Design& design, const Weights& weights, const Indices& chosen,
                     const Matrix& coef, const Matrix& coef_low) {
  if (Source* source = design.source())
    return source->run<exact_sums>(design, weights, chosen, coef, coef_low);
  const Index size = coef.rows();
  const Index targets = coef.cols();
  const auto zero = [&] {
    return ExactSums{std::vector<DoubleDouble<double>>(size * targets), Vector::Zero(targets)};
  };
  const auto add = [&](Block& block, ExactSums& sum) {
    PanelView<double> scratch = block.scratch(0, 3);
    double* weight = scratch.col(0).data();
    double* high = scratch.col(1).data();
    double* low = scratch.col(2).data();
    weights.read(block.rows(), weight);
    const PanelView<double> panel = block.panel();
    for (Index t = 0; t < targets; ++t) {
      sum.squares[t] += weighted_residuals(panel, panel.col(size + chosen[t]).data(), coef.col(t),
                                           coef_low.col(t).data(), weight, high, low);
      for (Index j = 0; j < size; ++j) {
        sum.cross[j + (t * size)] +=
            exact_dot(panel.col(j).data(), high, low, panel.rows(),
                      block.lookahead().share(16 * panel.rows(), panel.rows() / kLanes));
      }
    }
  };
  // An exact product and sum costs about as much as eight plain ones.
  const Workload workload{
      .needs_panel = true, .other_sums = 2 * size * targets, .other_work = 16 * size * targets};
  return sum_over_blocks(design, workload, zero, add);
}

// Adds to column k the multiples of the columns `terms`, and rounds only the result.
void add_exactly(PanelView<double> panel, Index k, const Indices& terms, const double* multiples,
                 Lookahead& ahead) {
  double* target = panel.col(k).data();
  Trickle trickle = ahead.share(8 * panel.rows() * count_of(terms),
                                panel.rows() * count_of(terms) / (kChains * kLanes));
  for (Index first = 0; first < panel.rows(); first += kChains * kLanes) {
    DoubleDouble<Packet> sums[kChains];
    simd::unroll<kChains>([&](int c) { sums[c].high = simd::load(target + first + (c * kLanes)); });
    for (const Index j : terms) {
      trickle.next();
      simd::unroll<kChains>([&](int c) {
        sums[c] += exact_product(simd::broadcast(multiples[j]),
                                 simd::load(&panel(first + (c * kLanes), j)));
      });
    }
    simd::unroll<kChains>(
        [&](int c) { simd::store(target + first + (c * kLanes), sums[c].rounded()); });
  }
}

}  // namespace

Images residual_moments(const Design& design, const Weights& weights, const Indices& targets,
                        const Matrix& coef, const Matrix& coef_low, const Vector& origin) {
  ExactSums sums = exact_sums(design, weights, targets, coef, coef_low);
  const Index size = coef.rows();
  Matrix cross = Matrix::NullaryExpr(size, coef.cols(), [&](Index j, Index t) {
    DoubleDouble<double> moment = sums.cross[j + (t * size)];
    moment += sums.cross[t * size].normalized() * -origin[j];
    return moment.rounded();
  });
  return {std::move(cross), std::move(sums.squares)};
}

Matrix transformed_gram(const Design& design, const Weights& weights, const Matrix& transform,
                        const Indices& wanted) {
  if (Source* source = design.source())
    return source->run<transformed_gram>(design, weights, transform, wanted);
  const Index cols = design.cols();
  std::vector<Indices> terms(cols);
  Index work = 0;
  for (Index k = 0; k < cols; ++k) {
    terms[k] = indices_where(k, transform.col(k));
    // Adding a multiple of the ones rounds only once anyway.
    if (design.parts().intercept && terms[k] == Indices{0}) terms[k].clear();
    work += 8 * count_of(terms[k]);
  }
  const Index width = count_of(wanted);
  const bool whole = 3 * width > cols;
  const auto add = [&](Block& block, Matrix& sum) {
    PanelView<double> panel = block.panel();
    for (Index k = cols - 1; k > 0; --k) {
      if (terms[k].empty()) {
        panel.col(k).head(block.rows().count).array() += transform(0, k);
      } else {
        add_exactly(panel, k, terms[k], transform.col(k).data(), block.lookahead());
      }
    }
    PanelView<double> w = block.scratch(0, 1);
    if (whole) {
      if (!weights.uniform()) weights.read_roots(block.rows(), w.data());
      return block.add_gram(weights.uniform() ? nullptr : w.data(), sum);
    }
    weights.read(block.rows(), w.data());
    PanelView<double> weighted = block.scratch(1, width);
    for (Index k = 0; k < width; ++k) weighted.col(k) = w.col(0).cwiseProduct(panel.col(wanted[k]));
    block.add_cross(weighted, sum);
  };
  const Workload workload{.products = Index{!whole},
                          .width = width,
                          .grams = Index{whole},
                          .needs_panel = true,
                          .other_work = work};
  Matrix total = sum_over_blocks(design, workload, zeros(cols, whole ? cols : width), add);
  if (!whole) return total;
  symmetrize(total);
  return total(kAll, at(wanted));
}

}  // namespace lmfast
