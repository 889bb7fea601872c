#include "lmfast/method/separation_report.hpp"

#include <set>

namespace lmfast {

namespace {

// Returns each column's maximum in each class, and then beside those its negated minimum.
Matrix extremes(const ArrayView& x, const Classifier& family) {
  if (Source* source = x.source()) return source->run<extremes, keep_larger<Matrix>>(x, family);
  const Index classes = family.classes();
  const auto none = [&] { return Matrix::Constant(x.cols, 2 * classes, -kInfinity).eval(); };
  const auto add = [&](Block& block, Matrix& most) {
    const auto [first, count] = block.rows();
    for (Index i = 0; i < count; ++i) {
      if (family.weights()[first + i] == 0) continue;
      const double label = family.y()(first + i);
      const Vector row = block.panel().row(i);
      for (auto k = static_cast<Index>(label); static_cast<double>(k) <= std::ceil(label); ++k) {
        most.col(k) = most.col(k).cwiseMax(row);
        most.col(classes + k) = most.col(classes + k).cwiseMax(-row);
      }
    }
  };
  return sum_over_blocks(InputDesign(false, x), {.products = 4, .needs_panel = true}, none, add,
                         keep_larger<Matrix>);
}

}  // namespace

ClassRanges::ClassRanges(const ArrayView& x, const Classifier& family, bool intercept)
    : intercept_(intercept) {
  const Matrix most = extremes(x, family);
  high_ = most.leftCols(family.classes());
  low_ = -most.rightCols(family.classes());
}

// Groups the classes into those below, on and above the threshold, and returns the smallest group.
// Returns none if a class straddles the threshold, or if all are in one group.
Indices ClassRanges::classes_split_at(Index column, double threshold) const {
  std::vector<Indices> groups(3);
  for (Index k = 0; k < low_.cols(); ++k) {
    const bool below = low_(column, k) < threshold;
    const bool above = high_(column, k) > threshold;
    if (below && above) return {};
    groups[1 + Index{above} - Index{below}].push_back(k);
  }
  std::erase(groups, Indices{});
  return groups.size() < 2 ? Indices{} : std::ranges::min(groups, {}, &Indices::size);
}

SeparationReport ClassRanges::single_columns() const {
  Indices columns;
  std::set<Index> classes;
  for (Index j = 0; j < low_.rows(); ++j) {
    for (Index k = 0; k < (intercept_ ? low_.cols() : 1); ++k) {
      const Indices split = classes_split_at(j, intercept_ ? low_(j, k) : 0);
      if (!split.empty() && (columns.empty() || columns.back() != j)) columns.push_back(j);
      classes.insert(split.begin(), split.end());
    }
  }
  return {columns, low_.cols() == 2 ? first_indices(2) : Indices(classes.begin(), classes.end())};
}

SeparationReport ClassRanges::report(const Matrix& direction) const {
  if (SeparationReport alone = single_columns(); !alone.columns.empty()) return alone;

  // What each column adds to each class's score, over the column's range.
  const Eigen::ArrayXd low = low_.rowwise().minCoeff();
  const Eigen::ArrayXd high = high_.rowwise().maxCoeff();
  const Vector spread = intercept_ ? (high - low).eval() : high.max(-low).eval();
  Matrix effects = Matrix::Zero(low_.rows(), low_.cols());
  effects.rightCols(direction.cols()) = spread.asDiagonal() * direction.bottomRows(low_.rows());
  const double negligible = 1e-6 * effects.cwiseAbs().maxCoeff();

  SeparationReport used{first_indices(low_.rows()), first_indices(low_.cols())};
  std::erase_if(used.columns,
                [&](Index j) { return effects.row(j).cwiseAbs().maxCoeff() <= negligible; });
  // Classes that the direction treats alike still overlap. The largest such group is not named.
  Indices overlapping;
  for (Index k = 0; k < effects.cols(); ++k) {
    Indices alike = indices_where(effects.cols(), [&](Index l) {
      return (effects.col(k) - effects.col(l)).cwiseAbs().maxCoeff() <= negligible;
    });
    if (alike.size() > std::max<std::size_t>(overlapping.size(), 1)) overlapping = alike;
  }
  std::erase_if(used.classes, [&](Index k) { return std::ranges::binary_search(overlapping, k); });
  return used;
}

}  // namespace lmfast
