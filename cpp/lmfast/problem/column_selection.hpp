#pragma once

#include "lmfast/array/table.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast {

// Some columns of a problem whose X is sparse, as a problem of their own. They must rise.
class ColumnSelection : Uncopyable {
 public:
  ColumnSelection(const Problem& whole, Indices columns)
      : whole_(whole),
        columns_(std::move(columns)),
        table_(whole.x.table->select(columns_)),
        epsilons_(whole.x.epsilons()(at(columns_))),
        places_(Index{whole.intercept}, 0) {
    for (const Index j : columns_) places_.push_back(j + Index{whole.intercept});
  }

  // The result has no errors, and must not outlive this object.
  [[nodiscard]] Problem problem() const {
    ArrayView x = table_->view();
    x.column_epsilons = epsilons_.data();
    Penalty penalty = whole_.penalty;
    for (Vector* by_column :
         {&penalty.factors, &penalty.deviations, &penalty.lower, &penalty.upper}) {
      if (by_column->size() > 0) *by_column = Vector((*by_column)(at(columns_)));
    }
    return {x,
            whole_.family,
            whole_.intercept,
            std::move(penalty),
            {.dispersion = whole_.covariance.dispersion}};
  }

  [[nodiscard]] SolverOptions options(SolverOptions given) const {
    if (given.start.size() > 0) given.start = Matrix(given.start(at(places_), kAll));
    return given;
  }

  // Where its parameters stand among those of the whole problem.
  [[nodiscard]] const Indices& places() const { return places_; }

  // Returns parameters for the whole problem, with zeros for the other columns.
  [[nodiscard]] Matrix expand(const Matrix& params) const {
    Matrix all = Matrix::Zero(whole_.size(), params.cols());
    all(at(places_), kAll) = params;
    return all;
  }

  // Converts indices of its columns to those in the whole problem.
  [[nodiscard]] Indices renumbered(Indices own) const {
    for (Index& j : own) j = columns_[j];
    return own;
  }

 private:
  const Problem& whole_;
  Indices columns_;
  std::unique_ptr<Table> table_;
  Vector epsilons_;
  Indices places_;
};

}  // namespace lmfast
