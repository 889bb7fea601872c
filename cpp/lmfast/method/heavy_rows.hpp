// A preconditioner for many classes that costs a few Gram matrices in all, not one for each class.
//
// A class's block of the Hessian is Zᵀ·D·Z, and most of D lies in the few rows that could belong to
// the class. Those heavy rows count exactly. What is left of D is about even, so one Gram matrix
// serves every class for it.
#pragma once

#include "lmfast/data/design.hpp"
#include "lmfast/family/loss.hpp"
#include "lmfast/problem/ridge.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {

// The design must be in memory. Returns nothing if single precision overflows.
std::optional<Preconditioner> heavy_rows_preconditioner(const Design& design, const Loss& loss,
                                                        const Ridge& ridge, const Matrix& params);

// What making it costs, counted in plain passes.
double heavy_rows_cost(const Design& design, const Loss& loss);

}  // namespace lmfast
