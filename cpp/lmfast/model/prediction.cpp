#include "lmfast/model/prediction.hpp"

#include "lmfast/loss/sigmoid.hpp"
#include "lmfast/pass/scores.hpp"

namespace lmfast {
namespace {

using simd::kLanes;
using simd::Packet;

void write_binary(const double* scores, Index count, Link link, double* out) {
  for (Index i = 0; i < count; i += kLanes) {
    const Sigmoid sigmoid(simd::load(scores + i));
    const Packet first = link == Link::probability ? sigmoid.no_event() : sigmoid.log_no_event();
    const Packet second = link == Link::probability ? sigmoid.event() : sigmoid.log_event();
    for (Index lane = 0; lane < std::min(kLanes, count - i); ++lane) {
      out[2 * (i + lane)] = first[lane];
      out[(2 * (i + lane)) + 1] = second[lane];
    }
  }
}

template <class Function>
void map_values(const ArrayView& z, double* out, const Function& function) {
  for_each_task(Partition(z.rows, kMaxBlockRows, 40), [&](RowRange task) {
    std::array<double, kMaxBlockRows> buffer{};
    for_each_block(task, kMaxBlockRows, [&](RowRange rows) {
      z.read(rows, buffer.data());
      for (Index i = 0; i < rows.count; i += kLanes) {
        simd::store(&buffer[i], function(Sigmoid(simd::load(&buffer[i]))));
      }
      std::copy_n(buffer.begin(), rows.count, out + rows.first);
    });
  });
}

}  // namespace

void predict(const ArrayView& x, const ConstMatrixRef& params, const ArrayView& offset, Link link,
             RowMajorMap out) {
  require_rows(offset, "offset", x.rows);
  const Standardized given = Standardized::as_given(x);
  const DenseDesign design(params.rows() > x.cols, given);
  for_each_score_block(design, params, [&](RowRange rows, PanelView<double> padded_scores) {
    auto scores = padded_scores.topRows(rows.count);
    for (Index i = 0; offset.given() && i < rows.count; ++i) scores(i, 0) += offset(rows.first + i);
    if (!std::isfinite((0 * scores).sum())) {
      require_finite(x, "X");
      require_finite(offset, "offset");
      throw InvalidInput("X is so large that the prediction overflows float64");
    }
    if (link == Link::score) {
      out.middleRows(rows.first, rows.count) = scores;
    } else {
      write_binary(scores.data(), rows.count, link, &out(rows.first, 0));
    }
  });
}

void sigmoid(const ArrayView& z, double* out) {
  map_values(z, out, [](const Sigmoid& at) { return at.event(); });
}

void log1pexp(const ArrayView& z, double* out) {
  map_values(z, out, [](const Sigmoid& at) { return 0.0 - at.log_no_event(); });
}

}  // namespace lmfast
