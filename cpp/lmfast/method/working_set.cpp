#include "lmfast/method/working_set.hpp"

#include "lmfast/linalg/qr.hpp"
#include "lmfast/method/working_loss.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// The quadratic Σ ½·tᵢᵀ·Wᵢ·tᵢ in each row's change of scores tᵢ, held as the columns themselves.
class ColumnQuadratic final : public Quadratic {
 public:
  // `row_curvatures` has each row's W, flattened. `design` has the same columns, for going by rows.
  ColumnQuadratic(const Design& design, const ColumnStore& columns, const Indices& places,
                  Matrix row_curvatures, Index scores)
      : design_(design),
        columns_(columns),
        places_(places),
        row_curvatures_(std::move(row_curvatures)),
        weighted_changes_(columns.rows(), scores),
        curvatures_(count_of(places)) {
    for_each_index(curvatures_.size(), columns_.column_cost(), [&](Index j) {
      curvatures_[j] = columns_.squares(column(j), row_curvature(score(j), score(j)));
    });
    if (scores == 1 && design.parts().sparse() && row_curvatures_.allFinite())
      row_weights_.emplace(columns.rows(), ArrayView::of(row_curvatures_));
  }

  void restart(const Vector& gradient) override {
    gradient_ = gradient;
    weighted_changes_.setZero();
  }

  void move(Index j, double step) override {
    for (Index k = 0; k < weighted_changes_.cols(); ++k)
      columns_.add(column(j), step, row_curvature(score(j), k), weighted_changes_.col(k));
  }

  void move_all(const Indices& among, const Vector& steps) override {
    if (!row_weights_) return Quadratic::move_all(among, steps);
    weighted_changes_ += row_curvatures_.cwiseProduct(scores(design_, by_column(among, steps)));
  }

  [[nodiscard]] double slope_cost() const override { return columns_.column_cost(); }
  [[nodiscard]] double slope(Index j) const override {
    return gradient_[j] + columns_.dot(column(j), weighted_changes_.col(score(j)));
  }
  [[nodiscard]] double curvature(Index j) const override { return curvatures_[j]; }

  [[nodiscard]] Vector times(const Indices& among, const Vector& v) const override {
    if (row_weights_) {  // One pass over the rows makes both products, and its tasks are even.
      const Matrix image = images(design_, *row_weights_, by_column(among, v)).cross;
      return at(among).unaryExpr(
          [&](Index j) { return image(places_[j]) / row_weights_->scale(); });
    }
    const Index scores = weighted_changes_.cols();
    const Partition partition(v.size(), 1, columns_.column_cost(),
                              merge_cost(weighted_changes_.size()));
    const Matrix changes = reduce(partition, [&](RowRange part) {
      Matrix sum = Matrix::Zero(columns_.rows(), scores);
      for (Index i = part.first; i < part.end(); ++i) {
        if (v[i] != 0) columns_.add(column(among[i]), v[i], sum.col(score(among[i])));
      }
      return sum;
    });
    Matrix weighted_changes = Matrix::Zero(columns_.rows(), scores);
    for (Index k = 0; k < scores; ++k) {
      for (Index l = 0; l < scores; ++l)
        weighted_changes.col(k) += changes.col(l).cwiseProduct(row_curvature(k, l));
    }
    Vector product(v.size());
    for_each_task(partition, [&](RowRange part) {
      for (Index i = part.first; i < part.end(); ++i)
        product[i] = columns_.dot(column(among[i]), weighted_changes.col(score(among[i])));
    });
    return product;
  }

 private:
  [[nodiscard]] Matrix by_column(const Indices& among, const Vector& v) const {
    Matrix all = Matrix::Zero(columns_.cols(), 1);
    for (Index i = 0; i < v.size(); ++i) all(places_[among[i]]) = v[i];
    return all;
  }
  [[nodiscard]] Index score(Index j) const { return places_[j] / columns_.cols(); }
  [[nodiscard]] Index column(Index j) const { return places_[j] % columns_.cols(); }
  [[nodiscard]] Matrix::ConstColXpr row_curvature(Index k, Index l) const {
    return row_curvatures_.col((k * weighted_changes_.cols()) + l);
  }

  const Design& design_;
  const ColumnStore& columns_;
  const Indices& places_;
  Matrix row_curvatures_;
  std::optional<Weights> row_weights_;  // the same, for one score on sparse rows
  Matrix weighted_changes_;             // Wᵢ·tᵢ
  Vector curvatures_;
  Vector gradient_;  // before any move
};

// Converts a Hessian for the loss's parameters to one for the variables at `places`.
Matrix lift_hessian(const Matrix& hessian, const Matrix& contrasts, const Indices& places) {
  const Index width = contrasts.cols();
  const Index cols = hessian.cols() / width;
  Matrix lifted(count_of(places), count_of(places));
  Matrix by_loss(cols, width);
  for (Index j = 0; j < lifted.cols(); ++j) {
    by_loss.setZero();
    for (Index k = 0; k < width; ++k) {
      if (const double share = contrasts(places[j] / cols, k); share != 0)
        flat(by_loss) += share * hessian.col((k * cols) + (places[j] % cols));
    }
    const Matrix by_score = by_loss * contrasts.transpose();
    lifted.col(j) = flat(by_score)(at(places));
    // Where probabilities have saturated, a wild step is better than none.
    lifted(j, j) = std::max(lifted(j, j), 1e-30);
  }
  return lifted;
}

Matrix gram_weights(const Design& design, const Loss& loss, const Matrix& params) {
  return row_derivatives(design, loss, params, Curvature::full).roots.cwiseAbs2();
}

// Returns the derivatives for all the columns of `whole`, at the scores some·params.
Derivatives derivatives_by_all(const Design& whole, const Design& some, const Loss& loss,
                               const Matrix& params) {
  if (Source* source = whole.source())
    return source->run<derivatives_by_all>(whole, some, loss, params);
  const RowDerivatives rows = row_derivatives(some, loss, params, Curvature::none);
  return {rows.totals, cross(whole, rows.by_score)};
}

}  // namespace

WorkingSet::WorkingSet(const Standardized& x, bool intercept, const Loss& loss,
                       const Matrix& contrasts, Indices variables)
    : whole_(intercept, x),
      loss_(loss),
      contrasts_(contrasts),
      variables_(std::move(variables)),
      keeps_columns_(lasso_keeps_columns(whole_, count_of(variables_), loss.width())) {
  const Index size = whole_.cols();
  for (const Index variable : variables_) columns_.push_back(variable % size);
  std::ranges::sort(columns_);
  columns_.erase(std::ranges::unique(columns_).begin(), columns_.end());
  for (const Index variable : variables_) {
    const Index column = std::ranges::lower_bound(columns_, variable % size) - columns_.begin();
    places_.push_back((variable / size * count_of(columns_)) + column);
  }

  if (is_sparse(x.values)) {
    select_sparse_columns(x, intercept);
    return;
  }
  if (count_of(columns_) == size && !keeps_columns_) {
    design_ = std::make_unique<InputDesign>(intercept, x);
    return;
  }
  design_ = std::make_unique<ColumnSubset>(intercept, x, columns_);
  if (whole_.source() != nullptr) return;
  if (size > whole_.rows() || design_->rows() * design_->cols() <= kMaxCopied) {
    copy_ = materialize(*design_);
    copied_ = Standardized::as_given(ArrayView::of(copy_));
    design_ = std::make_unique<InputDesign>(false, copied_);
  }
  if (keeps_columns_) store_ = std::make_unique<ColumnStore>(copy_);
}

void WorkingSet::select_sparse_columns(const Standardized& x, bool intercept) {
  const bool ones = intercept && columns_.front() == 0;
  Indices of_x(columns_.begin() + Index{ones}, columns_.end());
  for (Index& j : of_x) j -= Index{intercept};
  const auto& [shift, scale] = x.coordinates;
  if (count_of(of_x) < x.values.cols) table_ = x.values.table->select(of_x);
  copied_ = {table_ ? table_->view() : x.values, {shift(at(of_x)), scale(at(of_x))}};
  design_ = std::make_unique<InputDesign>(ones, copied_);
  if (keeps_columns_)
    store_ =
        std::make_unique<ColumnStore>(ones, copied_, x.values.table->transposed().sparse(), of_x);
}

Matrix WorkingSet::loss_params(const Vector& point) const {
  Matrix params = Matrix::Zero(count_of(columns_), contrasts_.rows());
  flat(params)(at(places_)) = point;
  return params * contrasts_;
}

Evaluation WorkingSet::evaluate(const Vector& point, bool /*with_hessian*/) {
  Evaluation here = by_scores(derivatives(*design_, loss_, loss_params(point)), contrasts_);
  here.gradient = Vector(here.gradient(at(places_)));
  return here;
}

bool WorkingSet::breaks(const Ties& ties, const Weights& weights) const {
  return ties.directions.size() > 0 &&
         leaves_more_than_rounding(*design_, weights, loss_params(ties.generic()),
                                   whole_.parts().x->values);
}

Evaluation WorkingSet::evaluate_all(const Vector& point) const {
  return by_scores(derivatives_by_all(whole_, *design_, loss_, loss_params(point)), contrasts_);
}

std::unique_ptr<Quadratic> WorkingSet::expand(const Vector& point, bool precise) const {
  if (keeps_columns_) {
    std::unique_ptr<Quadratic> model = expand_by_columns(point);
    if (!precise || point.size() > kMaxToFactor) return model;
    const Indices all = first_indices(point.size());
    Matrix hessian(point.size(), point.size());
    parallel_for(point.size(), [&](Index j) {
      hessian.col(j) = model->times(all, Vector::Unit(point.size(), j));
    });
    return std::make_unique<DenseQuadratic>(std::move(hessian));
  }
  if (design_->cols() * loss_.width() > kMaxLassoHessian) {
    throw InvalidInput("an L1 fit is limited to " + std::to_string(kMaxLassoHessian) +
                       " parameters of columns in use at once; raise l1");
  }
  if (precise) return expand_as_root(point);
  const Derivatives found = derivatives(*design_, loss_, loss_params(point), Curvature::full);
  return std::make_unique<DenseQuadratic>(lift_hessian(found.hessian, contrasts_, places_));
}

// A row's Hessian by scores is Σ gram_share(g) times the row's weight in Gram matrix g.
Matrix WorkingSet::gram_share(Index gram) const {
  const Matrix alone = loss_.hessian(Vector::Unit(loss_.grams(Curvature::full), gram).transpose());
  return contrasts_ * Matrix(alone * contrasts_.transpose());
}

// Each share is a·aᵀ, so the root stacks aᵀ ⊗ R for the triangular factor R of each Gram matrix.
std::unique_ptr<Quadratic> WorkingSet::expand_as_root(const Vector& point) const {
  const auto row_curvatures =
      RowValues::of<gram_weights>(design_->source(), design_->rows(), loss_.grams(Curvature::full),
                                  *design_, loss_, loss_params(point));
  const Index cols = design_->cols();
  Matrix root = 1e-20 * Matrix::Identity(point.size(), point.size());  // for saturated scores
  for (Index g = 0; g < row_curvatures.view().cols; ++g) {
    const Weights weights(design_->rows(), row_curvatures.view().column(g));
    const Matrix triangle = triangular_factor(*design_, weights) / std::sqrt(weights.scale());
    const Matrix share = gram_share(g);
    Index score = 0;
    share.diagonal().maxCoeff(&score);
    Matrix rows(cols, point.size());
    for (Index j = 0; j < point.size(); ++j)
      rows.col(j) = share(places_[j] / cols, score) * triangle.col(places_[j] % cols);
    append_rows(root, rows);
  }
  return std::make_unique<RootQuadratic>(std::move(root));
}

std::unique_ptr<Quadratic> WorkingSet::expand_by_columns(const Vector& point) const {
  const Index grams = loss_.grams(Curvature::full);
  const Index scores = contrasts_.rows();
  Matrix shares(grams, scores * scores);
  for (Index g = 0; g < grams; ++g) {
    const Matrix share = gram_share(g);
    shares.row(g) = flat(share);
  }
  const Matrix weights = gram_weights(*design_, loss_, loss_params(point));
  return std::make_unique<ColumnQuadratic>(*design_, *store_, places_, weights * shares, scores);
}

double WorkingSet::hessian_cost() const {
  if (keeps_columns_) return 0.5;
  return curvature_cost(*design_, loss_, Curvature::full, Precision::float64, 0);
}

}  // namespace lmfast
