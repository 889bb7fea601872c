#include "lmfast/data/design.hpp"

namespace lmfast {

void Design::pack_picked(std::span<const Index> picked, MatrixRef out) const {
  for (Index i = 0; i < count_of(picked); ++i) pack({picked[i], 1}, out.middleRows(i, 1));
}

DenseDesign::DenseDesign(bool intercept, const Standardized& x, const Standardized* targets)
    : Design(x.values.rows,
             Index{intercept} + x.values.cols + (targets != nullptr ? targets->values.cols : 0)),
      first_x_(Index{intercept}),
      x_(x),
      targets_(targets) {}

template <class Rows>
void DenseDesign::pack_rows(Rows rows, Index count, MatrixRef out) const {
  const Index stride = out.outerStride();
  if (first_x_ > 0) std::fill_n(out.data(), count, 1.0);
  x_.pack(rows, out.data() + (first_x_ * stride), stride);
  if (targets_ != nullptr) {
    targets_->pack(rows, out.data() + ((first_x_ + x_.values.cols) * stride), stride);
  }
}

void DenseDesign::pack(RowRange range, MatrixRef out) const { pack_rows(range, range.count, out); }

void DenseDesign::pack_picked(std::span<const Index> picked, MatrixRef out) const {
  pack_rows(picked, count_of(picked), out);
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
