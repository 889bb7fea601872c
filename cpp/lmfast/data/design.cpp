#include "lmfast/data/design.hpp"

namespace lmfast {

void Design::pack_picked(std::span<const Index> picked, MatrixRef out) const {
  for (Index i = 0; i < count_of(picked); ++i) pack({picked[i], 1}, out.middleRows(i, 1));
}

InputDesign::InputDesign(bool intercept, const Standardized& x, const Standardized* targets)
    : Design(x.values.rows,
             Index{intercept} + x.values.cols + (targets != nullptr ? targets->values.cols : 0),
             x.values.source()),
      first_x_(Index{intercept}),
      x_(x),
      targets_(targets) {}

InputDesign::InputDesign(bool intercept, const ArrayView& x)
    : Design(x.rows, Index{intercept} + x.cols, x.source()),
      first_x_(Index{intercept}),
      given_(Standardized::as_given(x)),
      x_(given_),
      targets_(nullptr) {}

void InputDesign::serialize(Writer& out) const {
  out.construct<InputDesign>(first_x_ > 0, x_, targets_);
}

template <class Rows>
void InputDesign::pack_rows(Rows rows, Index count, MatrixRef out) const {
  const Index stride = out.outerStride();
  if (first_x_ > 0) std::fill_n(out.data(), count, 1.0);
  x_.pack(rows, out.data() + (first_x_ * stride), stride);
  if (targets_ != nullptr) {
    targets_->pack(rows, out.data() + ((first_x_ + x_.values.cols) * stride), stride);
  }
}

void InputDesign::pack(RowRange range, MatrixRef out) const { pack_rows(range, range.count, out); }

void InputDesign::pack_picked(std::span<const Index> picked, MatrixRef out) const {
  pack_rows(picked, count_of(picked), out);
}

Lookahead lookahead_of(const ArrayView& x, RowRange range) {
  if (x.table != nullptr) return x.table->lookahead(range);
  const Index item = x.item_bytes();
  const std::byte* start = x.address(range.first, 0);
  if (x.row_stride == item) return {start, range.count * item, x.cols, x.col_stride};
  if (x.col_stride != item) return {};
  if (x.row_stride == x.cols * item) return {start, range.count * x.row_stride, 1, 0};
  return {start, x.cols * item, range.count, x.row_stride};
}

}  // namespace lmfast
