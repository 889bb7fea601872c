// Solves DᵀWD·a = b, where D holds the indicators of every level of every factor.
//
// The cells are sorted by the factor with the most levels, which is eliminated exactly. Conjugate
// gradients solve its Schur complement S for the other levels, four columns at a time. Crossed
// factors need only the levels' weights as a preconditioner. If progress is slow, each factor's
// block of S, which is a Laplacian, is factored instead.
#pragma once

#include "lmfast/effects/cells.hpp"
#include "lmfast/linalg/laplacian.hpp"

namespace lmfast {

class LevelSolver {
 public:
  // Unless it is `weighted`, each cell has the weight 1.
  LevelSolver(const Cells& cells, bool weighted);

  void weigh(const Factors& factors, const Weights& weights);

  [[nodiscard]] Vector eliminated_weights() const { return top_inverses_.inverse(); }

  using Sums = Eigen::Map<Quads, Eigen::Unaligned, Eigen::OuterStride<>>;

  // Errors are in the norm of √W·D·a.
  struct Accuracy {
    Quad sizes;        // of the columns whose sums b holds
    double tolerance;  // the error to leave, relative to those
    Quad floors;       // no smaller error is of use
  };

  // Overwrites b with a solution. Returns an estimate of its errors.
  Quad solve(Sums b, const Accuracy& accuracy);

 private:
  template <int Others, bool Weighted>
  void sweep_groups(RowRange groups, const Quads& x, Sums* top, bool finishing, Quads& sums) const;
  Quads sweep(const Quads& x, Sums* top = nullptr, bool finishing = false) const;
  void sort_cells(const Cells& cells, Index top);
  template <class T>
  void scatter(RowRange cells, T* out, Index stride, const auto& value) const;
  [[nodiscard]] bool cells_agree(Index group, Index f) const;
  void add_up_weights();
  [[nodiscard]] bool is_factored(RowRange levels) const;
  void factor_blocks();
  [[nodiscard]] Quads precondition(const Quads& residual) const;
  Quad conjugate_gradients(Quads residual, const Accuracy& accuracy, Quads& x);

  RowRange top_;                  // the levels that are eliminated
  std::vector<RowRange> others_;  // the other factors' levels, numbered without those
  Index other_levels_;
  Indices groups_;  // The cells of each eliminated level are a group, and they lie in this order.
  std::vector<Code> starts_;  // of each group's cells
  Codes cells_;               // the other levels of each cell
  std::vector<Code> shared_;  // for each group, any factor on which its cells agree
  bool weighted_;
  Eigen::VectorX<Code> places_;  // where each cell went; those that do not count go to the end
  Matrix weights_;
  Eigen::ArrayXd top_inverses_;  // of the levels' total weights; 0 for those with none
  Eigen::ArrayXd other_inverses_;
  bool poorly_connected_ = false;
  std::optional<LaplacianFactor> blocks_;
};

}  // namespace lmfast
