// Least squares on the trailing window of each row.
//
// Nothing is ever subtracted, so a row that has left the window leaves no trace. The rows are cut
// into blocks of the window's length, so that any window is the end of one block and the start of
// the next. Each block is cut into tiles. The windows that end in one tile share a middle, whose
// summary is merged from those of tiles, and differ in a short head and a short tail:
//
//        head          middle           tail
//     ───[····]│[··········│··········]│[····]───
//                        a block starts   the tile
#pragma once

#include "lmfast/fit/many_fits.hpp"

namespace lmfast {

// A window with fewer than `least_rows` rows of positive weight gets no fit.
void rolling_least_squares(const Problem& whole, Index window, Index least_rows,
                           const ManyFits& out);

}  // namespace lmfast
