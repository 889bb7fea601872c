#include "lmfast/data/design.hpp"

namespace lmfast {

DenseDesign::DenseDesign(bool intercept, const Standardized& x, const Standardized* targets)
    : Design(x.values.rows,
             Index{intercept} + x.values.cols + (targets != nullptr ? targets->values.cols : 0)),
      first_x_(Index{intercept}),
      x_(x),
      targets_(targets) {}

void DenseDesign::pack(RowRange range, MatrixRef out) const {
  const Index stride = out.outerStride();
  if (first_x_ > 0) std::fill_n(out.data(), range.count, 1.0);
  x_.pack(range, out.data() + (first_x_ * stride), stride);
  if (targets_ != nullptr) {
    targets_->pack(range, out.data() + ((first_x_ + x_.values.cols) * stride), stride);
  }
}

Lookahead DenseDesign::lookahead(RowRange range) const {
  const ArrayView& x = x_.values;
  const Index item = x.item_bytes();
  const std::byte* start = x.address(range.first, 0);
  if (x.row_stride == item) return {start, range.count * item, x.cols, x.col_stride};
  if (x.col_stride != item) return {};
  if (x.row_stride == x.cols * item) return {start, range.count * x.row_stride, 1, 0};
  return {start, x.cols * item, range.count, x.row_stride};
}

const Standardized* DenseDesign::plain_array() const { return targets_ == nullptr ? &x_ : nullptr; }

}  // namespace lmfast
