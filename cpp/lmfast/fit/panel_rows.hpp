// The rows that a fit with effects uses. Any others are kept out by a weight of 0.
#pragma once

#include "lmfast/effects/cells.hpp"
#include "lmfast/fit/report.hpp"

namespace lmfast {

// Directions and parameters list the slopes and then the effects.
class PanelRows : Uncopyable {
 public:
  PanelRows(const Observations& data, const Factors& factors, std::string_view family_name,
            RegressionOptions options);

  // Those rows of another that this direction does not move.
  PanelRows(const PanelRows& other, const Matrix& direction);

  [[nodiscard]] Index count() const { return family ? family->weights().positive_rows() : 0; }

  void remove_perfect_levels();

  // The effects have this rank, of which the correction of cluster-robust errors counts a part.
  [[nodiscard]] Fit fit(Index rank, Index rank_across_clusters, const SolverOptions& solver,
                        bool keeps_terms) const;

  // Returns a direction, with 0 for each slope, in which the effects alone seem to separate some
  // rows; or nothing.
  [[nodiscard]] Matrix separation_by_effects() const;

  // Gives the rank and the dependent columns of X in these rows, given the effects.
  [[nodiscard]] Solution analyze_columns() const;

  std::shared_ptr<const Family> family;  // null if no row is left
  Cells cells;

 private:
  void keep_still_rows(const ArrayView& x, const Matrix& direction);
  void reweigh(const ArrayView& weights);

  Observations data_;
  const Factors& factors_;
  std::string_view family_name_;
  RegressionOptions options_;
  RowValues weights_;
  std::vector<std::uint8_t> kept_;  // Weights of 0 and 1 are quicker to read as bytes.
  bool uniform_ = false;            // Each row of a level that was not removed has the weight 1.
};

// If the rows that the fit's direction moves are all that tell some free columns from the effects,
// those columns separate them. Returns those that the direction uses most.
Indices separating_columns(const PanelRows& all, const PanelRows& still, const Fit& fit,
                           const Problem& problem);

void report_separation(Fit& fit, Indices columns, const Family& family);

}  // namespace lmfast
