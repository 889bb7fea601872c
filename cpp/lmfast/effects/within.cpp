#include "lmfast/effects/within.hpp"

#include "lmfast/data/precision.hpp"
#include "lmfast/linalg/rank.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// If some combination of the columns keeps less of its size than this, they are refined.
constexpr double kLeastSafeShare = 1e-2;

// Each refinement starts from the residuals of the rows, until so small a share of them is error.
constexpr double kRefinedError = 1e-11;
constexpr int kMaxSolves = 9;

// A block of a design, which is read by rows, four columns at a time.
class RowReader {
 public:
  static constexpr Index kRows = 256;

  RowReader(const Design& design, const Factors& factors)
      : design_(design),
        factors_(factors),
        panel_(kRows, round_up(design.cols(), 4)),
        values_(round_up(design.cols(), 4), kRows),
        codes_(factors.count(), kRows) {
    panel_.top(kRows).setZero();
  }

  // Returns a column for each of the rows, less the effects in `fits` of its levels.
  Matrix& read(RowRange rows, const Matrix& fits) {
    count_ = rows.count;
    const PanelView<double> z = panel_.top(round_up(count_, 4));
    design_.pack(rows, columns(z, 0, design_.cols()));
    factors_.read(rows, codes_.data());
    for (Index j = 0; j < z.cols(); j += 4) {
      for (Index i = 0; i < z.rows(); i += 4)
        values_.block<4, 4>(j, i) = transposed(z.block<4, 4>(i, j));
    }
    if (fits.size() > 0)
      with_levels(fits.data(),
                  [](double* row, const double* level) { Quad::Map(row) -= Quad::Map(level); });
    return values_;
  }

  // Writes what read() returned into rows of `out`, with each column times its unit.
  void write(const Vector& units, MatrixRef out) {
    PanelView<double> z = panel_.top(round_up(count_, 4));
    for (Index j = 0; j < z.cols(); j += 4) {
      for (Index i = 0; i < z.rows(); i += 4)
        z.block<4, 4>(i, j) = transposed(values_.block<4, 4>(j, i));
    }
    for (Index j = 0; j < out.cols(); ++j) out.col(j) = units[j] * z.col(j).head(count_);
  }

  // Adds what read() returned, as it now stands, to the columns of each row's levels.
  void add_to(Matrix& sums) {
    with_levels(sums.data(),
                [](const double* row, double* level) { Quad::Map(level) += Quad::Map(row); });
  }

 private:
  // Eigen transposes in packets only in place.
  static Eigen::Matrix4d transposed(Eigen::Matrix4d square) {
    square.transposeInPlace();
    return square;
  }

  // Short loops and prefetching keep many of these random reads in flight.
  template <class T>
  void with_levels(T* by_level, const auto& combine) {
    constexpr Index kAhead = 16;
    const Index width = values_.rows();
    const Index stride = codes_.rows();
    const Index count = count_;
    for (Index f = 0; f < stride; ++f) {
      const Code* codes = codes_.data() + f;
      for (Index j = 0; j < width; j += 4) {
        double* rows = values_.data() + j;
        T* levels = by_level + j;
        for (Index i = 0; i < count; ++i) {
          __builtin_prefetch(levels + (width * codes[stride * std::min(i + kAhead, count - 1)]));
          combine(rows + (i * width), levels + (width * codes[stride * i]));
        }
      }
    }
  }

  const Design& design_;
  const Factors& factors_;
  Panel<> panel_;
  Matrix values_;
  Codes codes_;
  Index count_ = 0;
};

// For R = Z − D·fits, returns (DᵀWR)ᵀ and then one more column with the diagonal of RᵀWR.
Matrix level_sums(const Design& design, const Factors& factors, const Weights& weights,
                  const Matrix& fits) {
  if (Source* source = design.source())
    return source->run<level_sums>(design, factors, weights, fits);
  const Index width = round_up(design.cols(), 4);
  const Index levels = factors.levels();
  const Partition tasks(design.rows(), RowReader::kRows,
                        static_cast<double>(10 * width * (1 + factors.count())),
                        merge_cost(width * levels));
  tasks.require_room(width * levels);
  return reduce(tasks, [&](RowRange task) {
    Matrix sums = zeros(width, levels + 1)();
    RowReader reader(design, factors);
    std::array<double, RowReader::kRows> weight{};
    for_each_block(task, RowReader::kRows, [&](RowRange rows) {
      weights.read(rows, weight.data());
      double* values = reader.read(rows, fits).data();
      for (Index j = 0; j < width; j += 4) {
        Quad squares = Quad::Zero();
        for (Index i = 0; i < rows.count; ++i) {
          const Quad own = Quad::Map(values + (i * width) + j);
          squares += weight[i] * own * own;
          Quad::Map(values + (i * width) + j) = weight[i] * own;
        }
        sums.block<4, 1>(j, levels) += squares.matrix();
      }
      reader.add_to(sums);
    });
    return sums;
  });
}

// Returns Z − D·fits, with each column times its unit.
Matrix less_effects(const Design& design, const Factors& factors, const Matrix& fits,
                    const Vector& units) {
  const Index cols = design.cols();
  require_workspace(static_cast<double>(design.rows() * cols));
  Matrix out = allocate_matrix(design.rows(), cols);
  const auto cost = static_cast<double>(10 * fits.rows() * (1 + factors.count()));
  for_each_task(Partition(design.rows(), RowReader::kRows, cost), [&](RowRange task) {
    RowReader reader(design, factors);
    for_each_block(task, RowReader::kRows, [&](RowRange rows) {
      reader.read(rows, fits);
      reader.write(units, out.middleRows(rows.first, rows.count));
    });
  });
  return out;
}

// Whether some combination of the columns is shorter than this share of their sizes.
bool has_short_direction(const ConstMatrixRef& gram, const Vector& sizes, double share) {
  const Indices varying = indices_where(sizes.size(), [&](Index j) { return sizes[j] > 0; });
  if (varying.empty()) return false;
  const Factor factor = cholesky(gram(at(varying), at(varying)));
  return factor.rank() < count_of(varying) ||
         factor.inverse_norm(sizes(at(varying))) * square(share) > 1;
}

}  // namespace

Within::Within(const Factors& factors, LevelSolver& solver, SizedColumns x)
    : factors_(factors), solver_(solver), x_(std::move(x)) {}

void Within::transform(const SizedColumns& y, const Weights& weights, double tolerance) {
  targets_ = y.columns.values.cols;
  coordinates_ = x_.columns.coordinates.followed_by(y.columns.coordinates);
  const InputDesign design(false, x_.columns, &y.columns);
  const Index size = design.cols();
  const Index width = round_up(size, 4);
  const Index levels = factors_.levels();
  const double root_weight = std::sqrt(weights.total());
  Vector norms = Vector::Zero(width);
  norms.head(size) << root_weight * x_.spreads, root_weight * y.spreads;
  Vector units = coordinates_.scale.cwiseInverse();
  const auto subtract = [&] {
    values_ = {};
    values_ = RowValues::of<less_effects>(design.source(), design.rows(), size, design, factors_,
                                          fits_, units);
  };

  Vector solver_errors(width);
  Matrix gram;
  for (int round = 0;; ++round) {
    Matrix sums = level_sums(design, factors_, weights, fits_);
    const Vector sizes = sums.col(levels).cwiseSqrt();
    for (Index j = 0; j < width; j += 4) {
      const Quad own = sizes.segment<4>(j);
      solver_errors.segment<4>(j) =
          solver_.solve(LevelSolver::Sums(&sums(j, 0), 4, levels, Eigen::OuterStride<>(width)),
                        {own, round > 0 ? 0 : tolerance,
                         (50 * kEpsilon * own) + (kEpsilon * norms.segment<4>(j).array())});
    }
    if (fits_.size() > 0) sums += fits_;
    fits_ = std::move(sums);
    subtract();

    const Standardized own_x{values_.view().middle_columns(0, cols()),
                             x_.columns.coordinates.unshifted()};
    const Standardized own_y{this->y(), y.columns.coordinates.unshifted()};
    gram = linear_moments(false, own_x, &own_y, weights);
    bool in_doubt = has_short_direction(gram.topLeftCorner(cols(), cols()), sizes.head(cols()),
                                        kLeastSafeShare);
    for (Index j = cols(); j < size; ++j)
      in_doubt = in_doubt || diagonal_entry(gram, j) < square(kLeastSafeShare * sizes[j]);
    const auto allowed =
        (round > 0 ? kRefinedError : 1e4 * tolerance) * sizes + (100 * kEpsilon * norms);
    if ((round > 0 || !in_doubt) && (solver_errors.array() <= allowed.array()).all()) break;
    if (round + 1 == kMaxSolves)
      throw InvalidInput("the absorbed effects cannot be resolved; do the weights differ hugely?");
  }

  // The rank rule (linalg/rank.hpp) needs the rounding of the columns as they were stored.
  const Vector left = gram.diagonal().head(cols()).cwiseSqrt();
  const Standardizer& own = x_.columns.coordinates;
  const Vector stored =
      norms.head(cols()) + (root_weight * own.shift.cwiseProduct(own.scale).cwiseAbs());
  Vector declared = x_.columns.values.epsilons();
  Vector by_value = declared;
  const double coarsest = std::max(kFloatEpsilon, declared.lpNorm<Eigen::Infinity>());
  if (has_short_direction(gram.topLeftCorner(cols(), cols()), stored, 40 * coarsest)) {
    by_value = epsilons_by_value(x_.columns.values, weights).cwiseMax(kEpsilon);
    // A lone widened column shares its rounding with any that were computed from it.
    const bool several_coarse = (by_value.array() > kEpsilon).count() > 1;
    declared = several_coarse ? by_value : Vector(by_value.cwiseMin(declared));
  }
  const Vector computing =
      (1000 * kEpsilon * norms.head(cols())) + (10 * solver_errors.head(cols()));
  const Vector budgets = rounding_budget(declared, stored, left) + computing;
  const Eigen::ArrayX<bool> explained =
      left.array() <= (rounding_budget(by_value, stored, left) + computing).array();
  epsilons_ = explained.select(kEpsilon, (budgets.array() / (4 * left.array())).max(kEpsilon));
  errors_ = budgets.cwiseQuotient(own.scale) / root_weight;
  if (!(explained && left.array() > 0).any()) return;
  units.head(cols()) = explained.select(0, units.head(cols()));
  subtract();
}

void Within::expect(const Vector& slopes, const Vector& effects) {
  if (fits_.size() == 0) return;
  fits_.row(cols()).head(effects.size()) = effects.transpose() + (slopes.transpose() * x_effects());
}

ArrayView Within::x() const {
  ArrayView view = values_.view().middle_columns(0, cols());
  view.column_epsilons = epsilons_.data();
  view.epsilons_are_judged = true;
  return view;
}

// The first factor takes the columns' shifts.
Matrix Within::in_given_units(const Matrix& combinations) const {
  const auto& [shift, scale] = x_.columns.coordinates;
  const Matrix scaled = scale.cwiseInverse().asDiagonal() * combinations;
  Matrix all = scaled.transpose() * fits_.topLeftCorner(scaled.rows(), factors_.levels());
  all.leftCols(factors_.starts[1]).colwise() += combinations.transpose() * shift;
  return all;
}

Matrix Within::effects(const Matrix& slopes) const {
  Matrix all = coordinates_.scale.tail(targets_).cwiseInverse().asDiagonal() *
               fits_.block(cols(), 0, targets_, factors_.levels());
  all.leftCols(factors_.starts[1]).colwise() += coordinates_.shift.tail(targets_);
  return all - in_given_units(slopes);
}

Matrix Within::x_effects() const { return in_given_units(Matrix::Identity(cols(), cols())); }

Matrix scores_with_effects(const ArrayView& x, const Factors& factors, const Matrix& params) {
  Matrix out = allocate_matrix(factors.codes.rows, 1);
  const double* effects = params.data() + x.cols;
  const InputDesign design(false, x);
  const Workload workload{.products = 1, .other_work = 20 * factors.count()};
  visit_blocks(design, workload, [&](Block& block) {
    const RowRange rows = block.rows();
    auto own = out.col(0).segment(rows.first, rows.count);
    own = block.scores(params.topRows(x.cols)).col(0).head(rows.count);
    std::array<Code, kMaxBlockRows> levels{};
    for (Index f = 0; f < factors.count(); ++f) {
      read_codes(factors.codes.column(f), rows, factors.starts[f], levels.data());
      for (Index i = 0; i < rows.count; ++i) own[i] += effects[levels[i]];
    }
  });
  return out;
}

}  // namespace lmfast
