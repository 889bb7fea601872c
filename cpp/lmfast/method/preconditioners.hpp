// Preconditioners that treat each class on its own. They need one p × p matrix or vector for each
// class where the Hessian needs one for each pair, and at the null model they can be exact.
#pragma once

#include "lmfast/linalg/repeated_solver.hpp"
#include "lmfast/method/penalized_loss.hpp"

namespace lmfast {

// Converts a gradient for the contrasts to one for all classes, which sums to zero; solves for each
// class; and takes contrasts again, so the direction that all classes share never enters. A family
// without classes has just one diagonal, and nothing to convert.
// solve_classes() takes and returns a column for each class.
Preconditioner by_class(const Matrix& diagonals, std::function<Matrix(Matrix)> solve_classes);

// The multiple of the ridge that each class carries.
double ridge_share(const Loss& loss, Index classes);

Factor factor_with_ridge(Matrix block, const Ridge& ridge, double share);

// Factors each class's own block of the Hessian, which block_of() gives without the ridge.
Preconditioner block_preconditioner(const Loss& loss, const Ridge& ridge,
                                    const std::function<Matrix(Index)>& block_of);

// Approximates the Hessian at the null model, from the columns' Gram matrix.
Preconditioner gram_preconditioner(const Design& design, const Family& family, const Ridge& ridge,
                                   bool from_sample);

// Approximates the Hessian at the null model as if the (centred) columns were uncorrelated.
Preconditioner diagonal_preconditioner(const Design& design, const Family& family,
                                       const Ridge& ridge, bool intercept, bool from_sample);

// The same for one score, with each row weighted by its curvature at `point`. Under a log link the
// heavy rows lie to one side, which moves the columns' means. Returns nothing if the curvatures
// are not finite.
std::optional<Preconditioner> diagonal_preconditioner_at(const Design& design, const Loss& loss,
                                                         const Ridge& ridge, bool intercept,
                                                         const Vector& point);

}  // namespace lmfast
