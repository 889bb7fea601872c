// The pass behind the generative classifiers: weighted moments of each class.
#pragma once

#include "lmfast/data/standardizer.hpp"

namespace lmfast {

enum class Scatter : std::uint8_t {
  indicators,  // no second moments; sums count x > 0, and squares count the rest
  diagonal,
  pooled,    // one matrix for all classes
  by_class,  // one matrix for each class, side by side
};

// Sums of z = (x − shift)·scale, with a shift for each class. They merge by adding.
struct ClassSums {
  Matrix sums;     // columns by classes
  Matrix squares;  // columns by classes
  Matrix grams;

  void operator+=(const ClassSums& other) {
    sums += other.sums;
    squares += other.squares;
    grams += other.grams;
  }
  static auto members(auto& self) { return std::tie(self.sums, self.squares, self.grams); }
};

// `y` holds class indices. `shifts` is columns by classes.
ClassSums class_sums(const ArrayView& x, const ArrayView& y, const Weights& weights,
                     const Matrix& shifts, const Vector& scale, Scatter scatter);

}  // namespace lmfast
