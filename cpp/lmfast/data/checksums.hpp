// Tells whether two passes over a source saw the same rows, in any order, chunking and layout.
//
// A hash would not do: workers on different processors may round a logarithm differently. So each
// column is summed, with a factor for each row that varies smoothly but quickly with the row's
// response, weight and so on. Rounding moves such a sum by rounding. Other values, or the same ones
// beside other responses, move it by far more.
#pragma once

#include "lmfast/remote/source.hpp"

namespace lmfast {

// Returns the sums over the rows of positive weight, and in a second column how far rounding could
// move each. The results of chunks add up.
Matrix checksums(const Chunk& chunk);

}  // namespace lmfast
