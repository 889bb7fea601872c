// Which columns and classes to name when the data are separated.
#pragma once

#include "lmfast/family/classifier.hpp"

namespace lmfast {

struct SeparationReport {
  Indices columns;
  Indices classes;
};

class ClassRanges {
 public:
  ClassRanges(const ArrayView& x, const Classifier& family, bool intercept);

  // The columns that separate some classes alone. Finding one is itself a proof of separation.
  [[nodiscard]] SeparationReport single_columns() const;

  // Names the single columns, if there are any, or else what a separating direction uses.
  [[nodiscard]] SeparationReport report(const Matrix& direction) const;

 private:
  [[nodiscard]] Indices classes_split_at(Index column, double threshold) const;

  Eigen::ArrayXXd low_;  // columns by classes
  Eigen::ArrayXXd high_;
  bool intercept_;
};

}  // namespace lmfast
