#include "lmfast/model/prediction.hpp"

#include "lmfast/family/family.hpp"
#include "lmfast/family/sigmoid.hpp"
#include "lmfast/family/softmax_block.hpp"
#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;

constexpr Index kWhitenedColumns = 12;  // at a time, so as to skip the zeros of the triangle

void write_binary(const double* scores, Index count, Output output, double* out) {
  for (Index i = 0; i < count; i += kLanes) {
    const Sigmoid sigmoid(simd::load(scores + i));
    const Packet first =
        output == Output::probability ? sigmoid.no_event() : sigmoid.log_no_event();
    const Packet second = output == Output::probability ? sigmoid.event() : sigmoid.log_event();
    for (Index lane = 0; lane < std::min(kLanes, count - i); ++lane) {
      out[2 * (i + lane)] = first[lane];
      out[(2 * (i + lane)) + 1] = second[lane];
    }
  }
}

// Writes the index of each row's largest score, or of the first one in a tie.
void write_labels(const PanelView<double>& scores, bool reference, Index count, double* out) {
  for (Index i = 0; i < count; i += kLanes) {
    Packet best = simd::broadcast(reference ? 0 : -kInfinity);
    Packet label{};
    for (Index k = 0; k < scores.cols(); ++k) {
      const Packet score = simd::load(scores.col(k).data() + i);
      label = score > best ? simd::broadcast(static_cast<double>(k + Index{reference})) : label;
      best = simd::max(score, best);
    }
    for (Index lane = 0; lane < std::min(kLanes, count - i); ++lane) out[i + lane] = label[lane];
  }
}

// `scores` is padded. With `reference`, a first class of score 0 comes before them.
void write_output(const PanelView<double>& scores, bool reference, Output output, RowRange rows,
                  RowMajorMap& out) {
  auto target = out.middleRows(rows.first, rows.count);
  if (output == Output::score) {
    target = scores.topRows(rows.count);
  } else if (output == Output::label) {
    write_labels(scores, reference, rows.count, target.data());
  } else if (reference && scores.cols() == 1) {
    write_binary(scores.data(), rows.count, output, target.data());
  } else {
    SoftmaxBlock softmax(scores, reference);
    target =
        (output == Output::probability ? softmax.probabilities() : softmax.take_log_probabilities())
            .topRows(rows.count);
  }
}

void require_finite_scores(const ConstMatrixRef& scores, const ArrayView& x,
                           const ArrayView& offset) {
  if (std::isfinite((0 * scores).sum())) return;
  require_finite(x, "X");
  require_finite(offset, "offset");
  throw InvalidInput("X is so large that the prediction overflows float64");
}

// out = constant − ½·‖(z − mean)·W‖² for the rows of a panel. W is diagonal or upper triangular.
void log_density(const PanelView<double>& x, const QuadraticModel& model, Index k, Panel<>& scratch,
                 Lookahead& ahead, Eigen::Ref<Vector> out) {
  const Index cols = x.cols();
  const bool diagonal = model.whitening.cols() == model.constants.size();
  const auto centred = [&](Index j) {
    return (x.col(j).array() - model.means(j, k)) * model.scale[j];
  };
  out.setConstant(-2 * model.constants[k]);
  if (diagonal) {
    for (Index j = 0; j < cols; ++j) out.array() += (centred(j) * model.whitening(j, k)).square();
  } else {
    auto z = scratch.top(x.rows()).leftCols(cols);
    for (Index j = 0; j < cols; ++j) z.col(j) = centred(j);
    for_each_block({0, cols}, kWhitenedColumns, [&](RowRange part) {
      auto white = scratch.top(x.rows()).rightCols(part.count);
      kernel::multiply(z.leftCols(part.end()),
                       model.whitening.block(0, (k * cols) + part.first, part.end(), part.count),
                       white, ahead);
      for (const auto column : white.colwise()) out += column.cwiseAbs2();
    });
  }
  out *= -0.5;
}

// score(block, scores) gives every class's score, at `work` multiply-adds for each value of X.
template <class Score>
void predict_from_panels(const ArrayView& x, Index classes, Index work, Output output,
                         RowMajorMap& out, const Score& score) {
  const Workload workload{.products = 1, .width = work, .needs_panel = true};
  visit_blocks(InputDesign(false, x), workload, [&](Block& block) {
    PanelView<double> scores = block.scratch(0, classes);
    score(block, scores);
    require_finite_scores(scores.topRows(block.rows().count), x, {});
    write_output(scores, false, output, block.rows(), out);
  });
}

template <class Function>
void map_values(const ArrayView& z, double* out, const Function& function) {
  for_each_task(Partition(z.rows, kMaxBlockRows, 40), [&](RowRange task) {
    std::array<double, kMaxBlockRows> buffer{};
    for_each_block(task, kMaxBlockRows, [&](RowRange rows) {
      z.read(rows, buffer.data());
      for (Index i = 0; i < rows.count; i += kLanes) {
        simd::store(&buffer[i], function(simd::load(&buffer[i])));
      }
      std::copy_n(buffer.begin(), rows.count, out + rows.first);
    });
  });
}

// Calls visit(rows, padded X·slopes) for each block, in time that does not grow with the columns.
void score_few_entries(const ArrayView& x, const ConstMatrixRef& slopes, const auto& visit) {
  Panel<> panel(std::min(x.rows, kMaxBlockRows), slopes.cols());
  for_each_block({0, x.rows}, kMaxBlockRows, [&](RowRange rows) {
    PanelView<double> scores = panel.top(padded(rows.count));
    scores.setZero();
    for (Index i = 0; i < rows.count; ++i) {
      x.table->for_each_stored(
          rows.first + i, [&](Index j, double value) { scores.row(i) += value * slopes.row(j); });
    }
    visit(rows, scores);
  });
}

}  // namespace

void predict(const ArrayView& x, const ConstMatrixRef& params, const ArrayView& offset,
             bool indicators, Output output, RowMajorMap out) {
  LinearModel model{params.bottomRows(x.cols), Vector::Zero(params.cols()), true, indicators};
  if (params.rows() > x.cols) model.intercepts = params.row(0);
  predict(x, model, offset, output, out);
}

void predict(const ArrayView& x, const LinearModel& model, const ArrayView& offset, Output output,
             RowMajorMap out) {
  require_rows(offset, "offset", x.rows);
  const auto write = [&](RowRange rows, PanelView<double> scores) {
    scores.rowwise() += model.intercepts.transpose();
    for (Index i = 0; offset.given() && i < rows.count; ++i)
      scores.row(i).array() += offset(rows.first + i);
    require_finite_scores(scores.topRows(rows.count), x, offset);
    write_output(scores, model.has_reference, output, rows, out);
  };
  const auto rows = static_cast<double>(x.rows);
  if (is_sparse(x) && !model.indicators &&
      rows * (x.table->entries_per_row() + static_cast<double>(x.table->dense_cols())) <
          static_cast<double>(x.cols))
    return score_few_entries(x, model.slopes, write);
  const InputDesign design(false, x);
  const IndicatorDesign signs(&design);
  const Design& chosen = model.indicators ? static_cast<const Design&>(signs) : design;
  visit_blocks(chosen, {.products = 1, .width = model.slopes.cols()},
               [&](Block& block) { write(block.rows(), block.scores(model.slopes)); });
}

void predict(const ArrayView& x, const QuadraticModel& model, Output output, RowMajorMap out) {
  const Index classes = model.constants.size();
  predict_from_panels(
      x, classes, classes + (model.whitening.cols() / 2), output, out,
      [&](Block& block, MatrixRef scores) {
        Panel<> scratch(scores.rows(),
                        model.whitening.cols() > classes ? x.cols + kWhitenedColumns : 0);
        for (Index k = 0; k < classes; ++k)
          log_density(block.panel(), model, k, scratch, block.lookahead(), scores.col(k));
      });
}

void predict_locally(const ArrayView& x, const ConstMatrixRef& means, const ConstMatrixRef& params,
                     Output output, RowMajorMap out) {
  const Index classes = means.cols();
  // A block's reference has log-odds of 0 against itself, and far classes have very low ones.
  const Index blocks = params.cols() / classes;
  Indices references = first_indices(blocks);
  Indices nearest = first_indices(classes);
  for (Index b = 0; blocks < classes && b < blocks; ++b)
    params.middleCols(b * classes, classes).cwiseAbs().colwise().sum().minCoeff(&references[b]);
  for (Index k = 0; blocks < classes && k < classes; ++k)
    params.row(0)(Eigen::seqN(k, blocks, classes)).maxCoeff(&nearest[k]);

  predict_from_panels(x, classes, 4 * classes, output, out, [&](Block& block, MatrixRef scores) {
    Vector row = Vector::Ones(1 + x.cols);
    Vector odds(classes);
    for (Index i = 0; i < scores.rows(); ++i) {
      Index best = 0;
      for (Index tries = 0, used = -1; nearest[best] != used && tries < blocks; ++tries) {
        used = nearest[best];
        row.tail(x.cols) = block.panel().row(i).transpose() - means.col(references[used]);
        odds = params.middleCols(used * classes, classes).transpose().lazyProduct(row);
        odds.maxCoeff(&best);
      }
      scores.row(i) = odds;
    }
  });
}

void softmax(const ArrayView& z, Output output, RowMajorMap out) {
  visit_blocks(InputDesign(false, z), {.products = 16, .needs_panel = true}, [&](Block& block) {
    write_output(block.panel(), false, output, block.rows(), out);
  });
}

void inverse_link(std::string_view family, const ArrayView& z, double* out) {
  const auto mean = find_family(family).inverse_link;
  if (mean == nullptr) throw InvalidInput("that family has several scores for each row");
  map_values(z, out, mean);
}

void log1pexp(const ArrayView& z, double* out) {
  map_values(z, out, [](simd::Packet score) { return 0.0 - Sigmoid(score).log_no_event(); });
}

}  // namespace lmfast
