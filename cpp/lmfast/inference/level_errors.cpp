#include "lmfast/inference/level_errors.hpp"

#include "lmfast/array/table.hpp"
#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/product.hpp"

namespace lmfast {
namespace {

// Calls visit(parts) with the columns of LevelCovariance::parts that belong to each cluster.
void for_each_cluster(const Matrix& parts, const auto& visit) {
  for (Index first = 0, end = 0; first < parts.cols(); first = end) {
    while (end < parts.cols() && parts(0, end) == parts(0, first)) ++end;
    visit(parts.middleCols(first, end - first));
  }
}

}  // namespace

LevelErrors::LevelErrors(const Covariance& covariance)
    : covariance_(covariance),
      levels_(covariance.levels.value()),  // NOLINT(bugprone-unchecked-optional-access): it throws
      indicators_(levels_.means.cols() - Index{levels_.reference}),
      size_(levels_.means.rows() + levels_.means.cols()) {}

LevelErrors::Combinations LevelErrors::of_parameters(const Indices& parameters) const {
  const Index count = count_of(parameters);
  Combinations all{Matrix::Zero(levels_.means.rows(), count), Indices(count, kNone),
                   Indices(count, kNone)};
  for (Index k = 0; k < count; ++k) {
    const Index column = parameters[k] - Index{levels_.reference};
    const Index place = column - levels_.first;
    if (column >= 0 && (place < 0 || place >= indicators_)) {
      all.slopes(place < 0 ? column : column - indicators_, k) = 1;
      continue;
    }
    all.added[k] = column < 0 ? 0 : place + Index{levels_.reference};
    all.slopes.col(k) = -levels_.means.col(all.added[k]);
    if (column < 0 || !levels_.reference) continue;
    all.subtracted[k] = 0;
    all.slopes.col(k) += levels_.means.col(0);
  }
  all.slopes.array().colwise() *= covariance_.coordinates.scale.array();
  return all;
}

LevelErrors::Combinations LevelErrors::of_rows(const ArrayView& x, RowRange rows) const {
  Combinations all{Matrix::Zero(levels_.means.rows(), rows.count),
                   Indices(rows.count, levels_.reference ? 0 : kNone), Indices(rows.count, kNone)};
  for (Index i = 0; i < rows.count; ++i) {
    const auto read = [&](Index column, double value) {
      const Index place = column - levels_.first;
      if (place < 0 || place >= indicators_) {
        all.slopes(place < 0 ? column : column - indicators_, i) = value;
      } else if (value != 0) {
        if (value != 1 || all.added[i] >= Index{levels_.reference})
          throw InvalidRow("row ", rows.first + i, " must have one level of the largest factor");
        all.added[i] = place + Index{levels_.reference};
      }
    };
    if (x.table != nullptr) x.table->for_each_stored(rows.first + i, read);
    for (Index j = 0; x.table == nullptr && j < x.cols; ++j) read(j, x(rows.first + i, j));
    if (all.added[i] != kNone) all.slopes.col(i) -= levels_.means.col(all.added[i]);
  }
  all.slopes.array().colwise() *= covariance_.coordinates.scale.array();
  return all;
}

// How large rounding could make each combination's product with each null vector of the slopes.
Matrix LevelErrors::null_bounds(const Combinations& wanted) const {
  Matrix bounds = covariance_.slack.transpose() * wanted.slopes.cwiseAbs();
  const Vector of_means = covariance_.null.cwiseAbs().transpose() *
                          levels_.mean_errors.cwiseProduct(covariance_.coordinates.scale);
  for (Index k = 0; k < bounds.cols(); ++k) {
    if (wanted.added[k] != kNone) bounds.col(k) += 8 * of_means;
  }
  return bounds;
}

Eigen::ArrayX<bool> LevelErrors::unknown(const Combinations& wanted) const {
  Eigen::ArrayX<bool> lost = Eigen::ArrayX<bool>::Zero(wanted.slopes.cols());
  if (covariance_.null.size() > 0) {
    const Matrix images = covariance_.null.transpose() * wanted.slopes;
    lost = (images.array().abs() > null_bounds(wanted).array()).colwise().any();
  }
  if (covariance_.lone.size() == 0) return lost;
  const auto lengths = [&](const Matrix& root) -> Eigen::ArrayXd {
    return product(root.transpose(), wanted.slopes).colwise().squaredNorm();
  };
  return lost || lengths(covariance_.lone) > kLoneShare * lengths(covariance_.root);
}

std::pair<Matrix, Matrix> LevelErrors::null_vectors() const {
  if (covariance_.null.size() == 0) return {Matrix(size_, 0), Matrix(size_, 0)};
  const Combinations all = of_parameters(first_indices(size_));
  const Matrix vectors = all.slopes.transpose() * covariance_.null;
  const Matrix errors = null_bounds(all).transpose();
  return {(vectors.array().abs() > errors.array()).select(vectors, 0), errors};
}

// The covariance of the whitened slopes with each combination's levels.
Matrix LevelErrors::cross_of(const Combinations& wanted) const {
  Matrix cross = Matrix::Zero(covariance_.root.cols(), wanted.slopes.cols());
  for (Index k = 0; levels_.cross.size() > 0 && k < cross.cols(); ++k) {
    if (wanted.added[k] != kNone) cross.col(k) += levels_.cross.col(wanted.added[k]);
    if (wanted.subtracted[k] != kNone) cross.col(k) -= levels_.cross.col(wanted.subtracted[k]);
  }
  return cross;
}

Matrix LevelErrors::sandwiched(const Matrix& white) const {
  return covariance_.meats.size() > 0 ? product(covariance_.meats.transpose(), white) : white;
}

// `with_first` has the covariance of each μ with the first, which is all that is ever subtracted.
Vector LevelErrors::errors(const Combinations& wanted, const Vector& with_first) const {
  const Matrix white = product(covariance_.root.transpose(), wanted.slopes);
  Vector variances = sandwiched(white).colwise().squaredNorm() +
                     (2 * white.cwiseProduct(cross_of(wanted)).colwise().sum());
  for (Index k = 0; k < variances.size(); ++k) {
    const Index level = wanted.added[k];
    if (level != kNone) variances[k] += levels_.variances[level];
    if (wanted.subtracted[k] != kNone)
      variances[k] += levels_.variances[0] - (2 * with_first[level]);
  }
  return unknown(wanted).select(kNaN, covariance_.sigmas[0] * variances.array().sqrt());
}

Vector LevelErrors::standard_errors() const {
  Vector with_first = Vector::Zero(levels_.means.cols());
  for_each_cluster(levels_.parts, [&](const auto& parts) {
    for (Index k = 0; parts(1, 0) == 0 && k < parts.cols(); ++k)
      with_first[static_cast<Index>(parts(1, k))] += parts(2, 0) * parts(2, k);
  });
  return errors(of_parameters(first_indices(size_)), with_first);
}

// The covariances among those μ that have a place. A last row and column of zeros serve for none.
Matrix LevelErrors::among_levels(const Indices& places, Index count) const {
  Matrix among = Matrix::Zero(count + 1, count + 1);
  std::vector<std::pair<Index, double>> own;
  for_each_cluster(levels_.parts, [&](const auto& parts) {
    own.clear();
    for (const auto part : parts.colwise()) {
      if (const Index place = places[static_cast<Index>(part[1])]; place != kNone)
        own.emplace_back(place, part[2]);
    }
    for (const auto& [a, first] : own) {
      for (const auto& [b, second] : own) among(b, a) += first * second;
    }
    poll_for_cancellation();
  });
  for (Index level = 0; level < count_of(places); ++level) {
    if (places[level] != kNone) among(places[level], places[level]) = levels_.variances[level];
  }
  return among;
}

// If `blanked`, a parameter that is not identified has NaN.
Matrix LevelErrors::matrix(const Indices& parameters, bool blanked) const {
  const Index count = count_of(parameters);
  require_workspace(3 * square(static_cast<double>(count)));
  const Combinations wanted = of_parameters(parameters);
  Indices places(levels_.means.cols(), kNone);
  Index used = 0;
  for (const Indices* side : {&wanted.added, &wanted.subtracted}) {
    for (const Index level : *side) {
      if (level != kNone && places[level] == kNone) places[level] = used++;
    }
  }
  const Matrix among = among_levels(places, used);
  const auto place = [&](Index level) { return level == kNone ? used : places[level]; };

  const Matrix white = product(covariance_.root.transpose(), wanted.slopes);
  const Matrix robust = sandwiched(white);
  const Matrix cross = cross_of(wanted);
  Matrix all = robust.transpose() * robust;
  all.noalias() += white.transpose() * cross;
  all.noalias() += cross.transpose() * white;
  Vector units = Vector::Constant(count, covariance_.sigmas[0]);
  for (Index b = 0; b < count; ++b) {
    const Vector with = among.col(place(wanted.added[b])) - among.col(place(wanted.subtracted[b]));
    for (Index a = 0; a < count; ++a)
      all(a, b) += with[place(wanted.added[a])] - with[place(wanted.subtracted[a])];
  }
  if (blanked) units = (unknown(wanted) || all.diagonal().array().isNaN()).select(kNaN, units);
  all.array().colwise() *= units.array();
  all.array().rowwise() *= units.array().transpose();
  return all.selfadjointView<Eigen::Upper>();
}

double LevelErrors::wald(const Matrix& contrasts, const Vector& gaps) const {
  const Indices touched =
      indices_where(size_, [&](Index j) { return !contrasts.row(j).isZero(0); });
  const Matrix weights = contrasts(at(touched), kAll);
  const Combinations hypotheses{product(of_parameters(touched).slopes, weights),
                                Indices(gaps.size(), 0)};
  const Matrix among = matrix(touched, false);
  // Most hypotheses name a few parameters each, so the zeros are skipped.
  const auto weighed = [&](const Matrix& values) {
    Matrix sums = Matrix::Zero(values.rows(), weights.cols());
    for_each_index(weights.cols(), static_cast<double>(values.rows()), [&](Index k) {
      for (Index j = 0; j < weights.rows(); ++j) {
        if (weights(j, k) != 0) sums.col(k) += weights(j, k) * values.col(j);
      }
    });
    return sums;
  };
  const Matrix variances = weighed(weighed(among).transpose());
  if (unknown(hypotheses).any() || !variances.allFinite()) {
    throw InvalidInput(
        "R asks about coefficients that the data cannot tell apart, or that rest on a single "
        "cluster or row");
  }
  const Factor factor = cholesky(variances, 1e-10 * variances.diagonal());
  if (factor.rank() == gaps.size()) return gaps.dot(factor.solve(gaps));
  throw InvalidInput(
      "the rows of R are zero or depend on each other, or there are too few clusters to test them");
}

Vector LevelErrors::by_row(const ArrayView& x, const auto& find) const {
  constexpr Index kRows = 256;
  Vector all(x.rows);
  const double cost = 100 + square(static_cast<double>(levels_.means.rows()));
  for_each_task(Partition(x.rows, kRows, cost), [&](RowRange task) {
    for_each_block(task, kRows, [&](RowRange rows) {
      all.segment(rows.first, rows.count) = find(of_rows(x, rows));
    });
  });
  return all;
}

Vector LevelErrors::score_errors(const ArrayView& x) const {
  return by_row(x, [&](const Combinations& rows) { return errors(rows, {}); });
}

Vector LevelErrors::unit_leverages(const ArrayView& x) const {
  return by_row(x, [&](const Combinations& rows) {
    Vector found = (covariance_.root.transpose() * rows.slopes).colwise().squaredNorm();
    for (Index i = 0; i < found.size(); ++i) {
      if (rows.added[i] != kNone) found[i] += 1 / levels_.weights[rows.added[i]];
    }
    return found;
  });
}

}  // namespace lmfast
