// The first pass over a source. It gathers everything that a fit would begin by asking for, so that
// least squares on well-conditioned rows needs no second pass.
#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast {

struct FirstPass {
  bool intercept = true;
  Index rows = 0;
  WeightTally weights;
  double log_weights = 0;
  Vector epsilons;
  Sketch x;
  Sketch y;  // has no columns unless y is a least-squares response
  // The Gram matrix of [1, X, Y], in the coordinates that the sketches suggest. It is empty if it
  // was not asked for, or if those coordinates were unsound for some of the rows.
  Matrix gram;

  // The chunk must have a row of positive weight.
  static FirstPass of(const Chunk& chunk, bool intercept, bool with_targets, bool with_gram);

  // Caches these results, and the total weight of each class and group, in the source of `data`.
  void preload(const Chunk& data, const Vector& class_weights, const Vector& group_weights) const;

  void operator+=(FirstPass other);
  static auto members(auto& self) {
    return std::tie(self.intercept, self.rows, self.weights, self.log_weights, self.epsilons,
                    self.x, self.y, self.gram);
  }

 private:
  [[nodiscard]] Standardizer coordinates() const;
};

}  // namespace lmfast
